"""Machines that are described in a file."""
