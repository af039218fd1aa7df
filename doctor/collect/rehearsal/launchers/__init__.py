"""A file for each way of starting a program."""
