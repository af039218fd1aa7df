"""The other ranks of a job."""
