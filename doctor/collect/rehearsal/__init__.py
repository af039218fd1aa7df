"""A model or a command becomes a Trace."""
