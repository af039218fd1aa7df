"""What a launcher is: it turns the user's words into a process to start."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ...facts import Trace

PYTHON = re.compile(r"(python|pypy)[\d.]*t?w?(\.exe)?", re.IGNORECASE)


def _without_training(trace: Trace) -> str | None:
    trained = {"backward", "optimizer"} & set(trace.phases)
    return None if trained else "it never reached a training step"


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets one
    # Why a run that ended well does not count as done, if it does not.
    shortfall: Callable[[Trace], str | None] = _without_training
    for_python: bool = False  # argv goes after the examined interpreter


class Launcher(Protocol):
    def prepare(self, words: tuple[str, ...]) -> Launch | None:
        """None where the words are not for this launcher. A slip in them is a UsageError."""
