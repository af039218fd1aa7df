"""Reads the other rules' faults out of a log. A file for each family of messages."""
