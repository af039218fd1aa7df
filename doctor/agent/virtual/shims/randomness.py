"""torch.Generator, which has a device, and each device's own stream of random numbers."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ... import sites
from ...hooks import around
from ..calls import require_cpu
from ..state import State, TorchCall, real_device
from ..tags import CPU, number_of

_Real = torch.Generator


def install(state: State) -> None:
    """Every generator is really the CPU's."""
    generator = torch.Generator = _generator_class(state)
    state.generators = tuple(generator() for _ in state.spec.gpus or (None,))
    for index, default in enumerate(state.generators):
        default.tagged = CPU if state.kind == CPU else f"{state.kind}:{index}"
        default.manual_seed(torch.initial_seed() ^ (index + 1))

    @around(torch, "set_rng_state")
    def checked(set_rng_state: Any, new_state: Any) -> None:
        set_rng_state(_on_the_host(state, new_state))


@contextlib.contextmanager
def drawing_on(state: State, device: str | None) -> Iterator[None]:
    """Lends the CPU's default generator the state of this device's."""
    own, host = state.generators[number_of(device)], torch.default_generator
    with _disable_current_modes():
        kept = host.get_state()
        host.set_state(_Real.get_state(own))
    try:
        yield
    finally:
        with _disable_current_modes():
            _Real.set_state(own, host.get_state())
            host.set_state(kept)


def _on_the_host(state: State, new_state: Any) -> Any:
    """A checkpoint that was loaded with map_location has it on the device."""
    if not isinstance(new_state, torch.Tensor):
        return new_state
    require_cpu(state, TorchCall("set_rng_state", sites.here(), None), new_state, "new_state")
    return new_state.cpu()


def _generator_class(state: State) -> Any:
    class AnyGenerator(type(_Real)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, _Real)

    class Generator(_Real, metaclass=AnyGenerator):  # type: ignore[misc, valid-type]
        __module__, __qualname__ = "torch", "Generator"
        _offset = 0

        def __new__(cls, device: Any = CPU) -> Any:
            generator = _Real.__new__(cls)
            generator.tagged = state.resolve(CPU if device is None else device) or CPU
            generator.made_at = sites.here()
            return generator

        def __init__(self, device: Any = CPU) -> None:
            pass

        @property
        def device(self) -> Any:
            return real_device(self.tagged)

        def set_state(self, new_state: Any) -> Any:
            new_state = _on_the_host(state, new_state)
            if self.tagged != CPU and new_state.numel() != self.get_state().numel():
                # A real device wrote it, in a form of its own.
                return self.manual_seed(sum(new_state.tolist()))
            return super().set_state(new_state)

        def get_offset(self) -> int:
            return super().get_offset() if self.tagged == CPU else self._offset

        def set_offset(self, offset: int) -> Any:
            self._offset = offset
            return super().set_offset(offset) if self.tagged == CPU else self

        def clone_state(self) -> Any:
            return Generator(self.tagged).set_state(self.get_state())

        def __setstate__(self, saved: Any) -> None:
            self.set_state(saved)

        def __reduce__(self) -> Any:
            if "__reduce__" not in vars(_Real):  # this release cannot pickle one
                raise TypeError("cannot pickle 'torch._C.Generator' object")
            return Generator, (self.tagged,), self.get_state()

    return Generator
