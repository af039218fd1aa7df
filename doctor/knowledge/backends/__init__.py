"""A file for each kind of device."""
