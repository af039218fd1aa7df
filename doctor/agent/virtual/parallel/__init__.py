"""Several virtual GPUs: DataParallel in Python, and DDP on gloo."""
