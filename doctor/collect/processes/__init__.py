"""Starts the agent, watches it and reads its events."""
