"""Reads and edits the user's source, for the patchers in rules.patches."""
