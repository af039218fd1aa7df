"""Learns how a model is built and called, from its project's scripts and configs."""
