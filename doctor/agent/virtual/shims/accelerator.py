"""torch.accelerator and torch.Generator, which serve every kind of device."""

from __future__ import annotations

from typing import Any

import torch

from ... import sites
from ..devices.cuda import MEMORY_QUERIES, NO_EFFECT
from ..special_calls import require_cpu
from ..state import State, TorchCall, real_device
from ..tags import CPU
from . import answer, replace
from .streams import Event, Stream


def install(state: State) -> None:
    _install_generator(state)
    set_rng_state = torch.set_rng_state

    def checked_set_rng_state(new_state: Any) -> None:
        """A checkpoint that was loaded with map_location has it on the device."""
        require_cpu(state, TorchCall("set_rng_state", sites.here(), None), new_state, "new_state")
        set_rng_state(new_state.cpu())

    replace(torch, set_rng_state=checked_set_rng_state)
    if not hasattr(torch, "accelerator"):
        return
    present = state.kind != CPU

    def set_index(device: Any) -> None:
        state.thread.gpu = int((state.resolve(device) or "").partition(":")[2] or 0)

    replace(
        torch.accelerator,
        is_available=lambda: present and state.count > 0,
        device_count=lambda: state.count * present,
        current_accelerator=answer(real_device(state.kind) if present else None),
        current_device_index=lambda: state.current_index,
        current_device_idx=lambda: state.current_index,
        set_device_index=set_index,
        set_device_idx=set_index,
        device_index=Stream,
        current_stream=answer(Stream()),
        **dict.fromkeys(MEMORY_QUERIES, answer(0)),
        **dict.fromkeys((*NO_EFFECT, "synchronize"), answer(None)),
    )
    if present:
        replace(torch, Event=Event, Stream=Stream)
    replace(torch._C, _get_accelerator=answer(real_device(state.kind)))


def _install_generator(state: State) -> None:
    real = torch.Generator

    class AnyGenerator(type(real)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

    class Generator(real, metaclass=AnyGenerator):  # type: ignore[misc, valid-type]
        def __new__(cls, device: Any = CPU) -> Any:
            generator = real.__new__(cls)
            generator.tagged = state.resolve(CPU if device is None else device) or CPU
            generator.made_at = sites.here()
            return generator

        def __init__(self, device: Any = CPU) -> None:
            pass

        @property
        def device(self) -> Any:
            return real_device(self.tagged)

    Generator.__module__, Generator.__qualname__ = "torch", "Generator"
    torch.Generator = Generator
