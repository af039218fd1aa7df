"""A file for each way to start a program."""

from ..launch import Launcher
from . import plain

# The first that takes the words starts them.
LAUNCHERS: list[Launcher] = [
    plain,
]
