"""The virtual device: real CPU tensors, with a tag on each storage that says where it is."""
