"""Streams and events. They have an identity and a device, and on the CPU nothing to wait for."""

from __future__ import annotations

import abc
import itertools
import sys
import threading
import time
from typing import Any, ClassVar

from ... import sites
from ..shims import answer
from ..state import State, TorchCall, real_device
from ..tags import CPU
from .driver import Driver

_IDS = itertools.count(1)


class _Current(threading.local):
    def __init__(self) -> None:
        self.by_device: dict[Any, Stream] = {}
        self.outer: list[Stream] = []


_CURRENT = _Current()


class Event:
    """torch.Event."""

    driver: ClassVar[Driver]
    device: Any = None
    event_id = cuda_event = 0
    _time: float | None = None
    _timed = False

    def __init__(
        self,
        device: Any = None,
        *,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        self._timed = enable_timing

    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()
        if self.driver.present:
            self.device = (stream or current_stream(self.driver)).device

    def elapsed_time(self, end_event: Event) -> float:
        if not (self._timed and end_event._timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._time is None or end_event._time is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        return (end_event._time - self._time) * 1000

    def wait(self, stream: Any = None) -> None:
        pass

    synchronize = answer(None)
    query = answer(True)


class Stream:
    """torch.Stream."""

    driver: ClassVar[Driver]
    event: ClassVar[type[Event]] = Event
    device_type = 0
    capturing: ClassVar[Any] = None  # the graph that is being recorded

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        if device is not None and not isinstance(device, int) and real_device(device).type == CPU:
            self._place(real_device(CPU), 0)
            return
        index = self.driver.index(kwargs.get("device_index", device), _name_of(self))
        self._place(real_device(self.driver.kind, index), kwargs.get("stream_id", next(_IDS)))
        self.priority = priority

    def _place(self, device: Any, number: int) -> None:
        self.device, self.device_index, self.priority = device, device.index, 0
        self.stream_id = self.cuda_stream = self.native_handle = number

    def record_event(self, event: Event | None = None) -> Event:
        event = event or self.event.__new__(self.event)
        event.record(self)
        return event

    def is_capturing(self) -> bool:
        return Stream.capturing is not None

    def __enter__(self) -> Stream:
        _CURRENT.outer.append(_on(self.driver, self.device))
        set_stream(self)
        return self

    def __exit__(self, *_: Any) -> None:
        set_stream(_CURRENT.outer.pop())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((self.device, self.stream_id))

    def __repr__(self) -> str:
        return f"<{_name_of(self)} device={self.device} stream_id={self.stream_id}>"

    wait_event = wait_stream = synchronize = answer(None)
    query = answer(True)
    priority_range = staticmethod(answer((0, -3)))


_STREAMS: dict[str, type[Stream]] = {}  # by kind


def classes_for(driver: Driver, in_any_build: bool) -> dict[str, type]:
    """Those of torch.KIND. `in_any_build` is where an event can be made without the device."""
    names = {"driver": driver, "__module__": f"torch.{driver.kind}"}

    def make_event(
        self: Event,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        if not in_any_build:
            driver.require(_name_of(self))
        self._timed = enable_timing

    def adopt(self: Stream, stream_ptr: int, device: Any = None, **kwargs: Any) -> None:
        Stream.__init__(self, device, stream_id=stream_ptr)

    event = type("Event", (Event,), {**names, "__init__": make_event})
    stream = _STREAMS[driver.kind] = type("Stream", (Stream,), {**names, "event": event})
    external = type("ExternalStream", (stream,), {**names, "__init__": adopt})
    return {"Event": event, "Stream": stream, "ExternalStream": external}


def default_stream(driver: Driver, device: Any = None, call: str | None = None) -> Stream:
    """The one on which each thread starts."""
    return _default_on(driver, real_device(driver.kind, driver.index(device, call)))


def current_stream(driver: Driver, device: Any = None, call: str | None = None) -> Stream:
    """This thread's."""
    return _on(driver, real_device(driver.kind, driver.index(device, call)))


def set_stream(stream: Stream | None) -> None:
    """Makes its device the current one too."""
    if stream is not None:
        _CURRENT.by_device[stream.device] = stream
        if stream.device.type == stream.driver.state.kind:
            stream.driver.state.thread.gpu = stream.device_index


def record_stream(state: State, tensor: Any, s: Stream) -> None:
    """In place of the method, whose parser would refuse these streams. The CPU lacks its kernel."""
    tag = state.tags.get(tensor)
    if tag and tag.device == CPU and s.driver.present:
        call = TorchCall("record_stream", sites.here(), None)
        state.recorder.mismatch(call, str(s.device), tag)


def _on(driver: Driver, device: Any) -> Stream:
    return _CURRENT.by_device.get(device) or _default_on(driver, device)


def _default_on(driver: Driver, device: Any) -> Stream:
    stream = object.__new__(_STREAMS.get(driver.kind, Stream))
    stream._place(device, 0)
    return stream


def _name_of(instance: object) -> str:
    return f"{type(instance).__module__}.{type(instance).__name__}"


def pass_for_torchs_own() -> None:
    """From torch 2.2 to 2.5, every optimizer imports torch._dynamo, which checks their bases."""
    for name, stand_in in (("_EventBase", Event), ("_StreamBase", Stream)):
        stand_in.__module__ = "torch"
        base = getattr(sys.modules.get("torch._streambase"), name, None)
        if isinstance(base, abc.ABCMeta):
            base.register(stand_in)
