"""What a launcher is: it turns the user's words into a process to start."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ...facts import Trace, seen

_MOVES = ("_to_copy", "copy_", "empty", "clone")


def _without_work(trace: Trace) -> str | None:
    """A program may only infer. One that made an optimizer, though, set out to train."""
    if {"backward", "optimizer"} & set(trace.phases):
        return None
    calls = trace.saw(seen.RanOn)
    if "backward" in trace.phases_in_code:
        only_infers = calls and all(call.infers for call in calls)
        return None if only_infers else "it never reached a training step"
    computed = any(op.base not in _MOVES for op in trace.ops)
    return None if calls or computed else "it never ran a model"


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets one
    # Why a run that ended well does not count as done, if it does not.
    shortfall: Callable[[Trace], str | None] = _without_work
    for_python: bool = False  # argv goes after the examined interpreter


class Launcher(Protocol):
    def prepare(self, words: tuple[str, ...]) -> Launch | None:
        """None where the words are not for this launcher. A slip in them is a UsageError."""
