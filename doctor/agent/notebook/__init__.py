"""Runs a notebook's cells, with IPython or without it."""
