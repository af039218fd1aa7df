"""Streams and events that do nothing: on the CPU every op has finished when it returns."""

from __future__ import annotations

import abc
import sys
import time
from typing import Any

from ..shims import answer


class Event:
    _time = 0.0

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        return (end._time - self._time) * 1000

    __init__ = wait = synchronize = answer(None)
    query = answer(True)


class Stream:
    cuda_stream = stream_id = 0

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __enter__(self) -> Stream:
        return self

    __init__ = __exit__ = wait_event = wait_stream = synchronize = answer(None)
    query = answer(True)
    is_capturing = answer(False)


def pass_for_torchs_own() -> None:
    """From torch 2.2 to 2.5, every optimizer imports torch._dynamo, which checks their bases."""
    for name, stand_in in (("_EventBase", Event), ("_StreamBase", Stream)):
        base = getattr(sys.modules.get("torch._streambase"), name, None)
        if isinstance(base, abc.ABCMeta):
            base.register(stand_in)
