"""This interpreter, its packages and its GPUs."""
