"""A file for each command. They differ only in the facts that they hand to the pipeline."""
