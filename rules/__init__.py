"""The built-in rules: a folder per family, and a file per rule. builtin.py lists them."""
