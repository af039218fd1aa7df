"""--stand-ins: random weights and data, in place of downloads that are not on disk."""

from __future__ import annotations

import contextlib
from typing import Iterator, Literal

from ..adapter import Context
from ..protocol.rehearsal import NotRehearsed, StandIn

Kind = Literal["weights", "data"]
# How libraries say that a file is absent, or that its download failed.
ABSENT = (OSError, RuntimeError)


def announce(context: Context, name: str, kind: Kind) -> None:
    """Lists it as replaced or, without the flag, as something that the flag would replace."""
    context.events.once(StandIn(name, kind, used=context.request.stand_ins))


def decline(context: Context, name: str, reason: str) -> None:
    """Says why the program is left to look for the real thing."""
    if context.request.stand_ins:
        context.events.once(NotRehearsed(f"There is no stand-in for {name}: {reason}."))


@contextlib.contextmanager
def offered(context: Context, name: str, kind: Kind) -> Iterator[None]:
    """Around the program's own attempt. One that succeeds leaves nothing to suggest."""
    try:
        yield
    except ABSENT:
        announce(context, name, kind)
        raise
