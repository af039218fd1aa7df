"""Tensors that are on the CPU and have their full size, but no values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch

from ...hooks import around
from ...protocol.rehearsal import NotRehearsed
from . import checkpoints, resizing
from .ops import Shapes

if TYPE_CHECKING:
    from ..state import State


def forget_values(state: State, tensors: list[Any], source: str) -> None:
    """For what a kernel would have written. All that follows from it has only a shape."""
    shapes = state.shapes or _start(state)
    for tensor in tensors:
        shapes.hollow.mark(tensor)
    state.events.once(NotRehearsed(f"The values that come from {source} were invented."))


def is_unknown(state: State, tensor: Any) -> bool:
    """Whether it has no values."""
    return bool(state.shapes and state.shapes.hollow.holds(tensor))


def _start(state: State) -> Shapes:
    shapes = state.shapes = Shapes(state.events, state.tags.sees_frees)
    resizing.install(state, shapes.hollow)
    return shapes


def install(state: State) -> None:
    """Weights are hollow from the moment that they are registered or loaded."""
    shapes = state.shapes or _start(state)
    if shapes.skips_large:
        return
    shapes.skips_large = True
    checkpoints.install_load(shapes.hollow)
    checkpoints.install_save(shapes.hollow, state.tags)

    @around(torch.nn.Module, "register_parameter")
    def register_hollow(register: Any, module: Any, name: str, param: Any) -> None:
        register(module, name, param)
        weight = module._parameters.get(name)
        with torch._C.DisableTorchFunction():
            if weight is not None and not torch.nn.parameter.is_lazy(weight) and weight.dim() > 1:
                shapes.hollow.mark(weight)

    @around(torch.nn.init, "_no_grad_trunc_normal_")
    def truncated_normal(truncated: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """It draws until every value is in range."""
        return tensor if shapes.hollow.holds(tensor) else truncated(tensor, *args, **kwargs)
