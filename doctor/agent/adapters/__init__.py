"""A file for each library that the agent patches."""
