"""A file for each kind of virtual device."""
