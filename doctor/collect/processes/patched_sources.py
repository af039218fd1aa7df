"""Patched sources that stand in for the user's files during a proof."""

import base64
import contextlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

Served = Iterable[tuple[str, bytes]]  # by real path
_served: ContextVar[Served] = ContextVar("served", default=())


def encoded(served: Served) -> dict[str, str]:
    return {file: base64.b64encode(source).decode() for file, source in served}


@contextlib.contextmanager
def reading_served(served: Served) -> Iterator[None]:
    token = _served.set(served)
    try:
        yield
    finally:
        _served.reset(token)


def served_source(file: str) -> bytes | None:
    sources = dict(_served.get())
    return sources.get(str(Path(file).resolve())) if sources else None
