"""torch.Generator, which has a device, and the state of the CPU's."""

from typing import Any

import torch

from ... import sites
from ...hooks import around
from ..calls import require_cpu
from ..state import State, TorchCall, real_device
from ..tags import CPU


def install(state: State) -> None:
    """Every generator is really the CPU's."""
    _install_generator(state)

    @around(torch, "set_rng_state")
    def checked(set_rng_state: Any, new_state: Any) -> None:
        """A checkpoint that was loaded with map_location has it on the device."""
        require_cpu(state, TorchCall("set_rng_state", sites.here(), None), new_state, "new_state")
        set_rng_state(new_state.cpu())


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
