"""--shapes-only: tensors that are on the CPU and have their full size, but no values."""

from __future__ import annotations

import contextlib
import importlib
from typing import TYPE_CHECKING, Any

import torch

from ...hooks import around
from . import checkpoints
from .ops import Shapes

if TYPE_CHECKING:
    from ..state import State


def install(state: State) -> None:
    """Weights are hollow from the moment that they are registered or loaded."""
    # Meta kernels import it, and in some releases that fails inside an op.
    with contextlib.suppress(ImportError, RuntimeError):
        importlib.import_module("torch._dynamo")
    shapes = state.shapes = Shapes(state.events, state.tags.sees_frees)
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
