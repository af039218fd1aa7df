"""What every layer needs: errors, paths, text files, redaction and the version."""
