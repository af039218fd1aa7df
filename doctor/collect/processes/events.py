"""Turns the agent's events into facts."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ...facts import Failure, Frame, Holder, Incident, Layer, Site, TensorInfo, seen
from .agent_run import AgentRun, Event
from .try_blocks import caught_at

T = TypeVar("T")
_DUMPED_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_NOT_USERS = re.compile(r"[/\\](site-packages|dist-packages|agent|[Ll]ib[/\\]python[\d.]+)[/\\]|^<")


def decode(kind: Callable[..., T], event: Event) -> T:
    """Builds a fact from the event that has its fields."""
    return kind(
        **{
            key: _FIELDS[key](value) if key in _FIELDS and value is not None else value
            for key, value in event.items()
            if key != "event"
        }
    )


def incident_of(event: Event) -> Incident:
    kind: type[Incident] = getattr(seen, event["kind"])
    return msgspec.convert(event["fields"], kind, dec_hook=lambda _, frames: _site(frames))


def failure_of(run: AgentRun) -> Failure | None:
    """The failure that the agent reported, or else the way that its process ended."""
    if event := run.last("failure"):
        return decode(Failure, event)
    if run.last("done"):
        return None
    stage = run.last("stage")
    said = f' after printing "{run.last_words}"' if run.last_words else ""
    frames = [
        Frame(file, int(line), user=True)
        for file, line in _DUMPED_FRAME.findall(run.crash_dump)
        if not _NOT_USERS.search(file) and os.path.isfile(file)
    ]
    return Failure(
        stage["name"] if stage else "start",
        f"the process {run.ending.reason}{said}",
        site=Site(tuple(frames)),
    )


def _site(frames: list[list[Any]]) -> Site:
    # Only the innermost `try` counts. One further out is no fallback: it hides the failure.
    return Site(
        tuple(
            Frame(file, line, user, () if depth else caught_at(file, line))
            for depth, (file, line, user, _) in enumerate(frames)
        )
    )


def _value(value: Any) -> Any:
    if isinstance(value, dict):
        return TensorInfo(**{**value, "shape": tuple(value["shape"])})
    return tuple(map(_value, value)) if isinstance(value, list) else value


_FIELDS: dict[str, Callable[[Any], Any]] = {
    "site": _site,
    "made": _site,
    "holder": lambda event: decode(Holder, event),
    "layer": lambda event: decode(Layer, event),
    "args": lambda args: {name: _value(value) for name, value in args.items()},
    "output": _value,
    "within": tuple,
    "moments": lambda pairs: tuple(map(tuple, pairs)),
}
