"""What each kernel guard hands back, and how it is tried out."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_ENTER = Path(__file__).with_name("enter.py")


@dataclass(frozen=True)
class Barrier:
    prefix: Sequence[str]  # goes before the command
    description: str
    overlaid: Sequence[str] = ()  # where the kernel redirects, so that Python need not


def entering(kind: str, arguments: Sequence[str]) -> list[str]:
    """The words that put a command behind this kind of guard."""
    # -I and -S keep the agent's sitecustomize out of the wrapper, and make it start quickly.
    return [sys.executable, "-I", "-S", "-B", str(_ENTER), kind, json.dumps(list(arguments))]


def succeeds(command: Sequence[str]) -> bool:
    """False too where it cannot start, or hangs."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
