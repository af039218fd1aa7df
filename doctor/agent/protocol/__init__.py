"""Every request to the agent and every event from it: all that the tool imports of the agent.

The tool reads these annotations, so they may use syntax that the agent's Python lacks. The files
are separate because a record takes time to define, and a static check needs few of them.
"""
