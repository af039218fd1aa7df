"""Autograd refuses a gradient from a custom Function that is not on its input's device."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

from ... import sites
from ...hooks import around
from ..state import State, TorchCall
from ..tags import tensors_in


def install(state: State) -> None:
    """Notes where the inputs were, and holds the gradients against that."""
    function = torch.autograd.Function
    apply = inspect.getattr_static(function, "apply")  # from torch 2.14 it is C++'s

    def noted(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = apply.__get__(None, cls)(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            node = next((t.grad_fn for t in tensors_in(result) if t.requires_grad), None)
        if type(node) is cls._backward_cls:
            tags = [state.tags.get(a) if isinstance(a, torch.Tensor) else None for a in args]
            vars(node)["_rehearsal"] = [tag and tag.device for tag in tags], sites.here()
        return result

    noted.__name__ = "apply"
    function.apply = classmethod(noted)

    @around(BackwardCFunction, "apply")
    def checked(backward: Any, node: Any, /, *args: Any) -> Any:
        result = backward(node, *args)
        devices, site = vars(node).get("_rehearsal", ((), None))
        grads = list(result) if isinstance(result, tuple) else [result]
        for place, (grad, device) in enumerate(zip(grads, devices)):
            tag = state.tags.get(grad) if isinstance(grad, torch.Tensor) else None
            is_used = device and node.needs_input_grad[place]
            if is_used and tag and tag.device != device and not tag.goes_anywhere:
                if grad.dim():
                    state.recorder.mismatch(TorchCall("backward", site, device), device, tag)
                grads[place] = grad.to(device)
        return tuple(grads) if isinstance(result, tuple) else grads[0]
