"""Tensor types that name a device, such as torch.cuda.FloatTensor, and the default among them."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ... import sites
from ...hooks import around
from ...protocol.rehearsal import NotRehearsed
from ..state import State, TorchCall
from ..tags import CPU, Tag
from ..tensor_api import legacy_type

_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


def install(state: State) -> None:
    """No mode sees their constructors, nor isinstance."""
    for name in (f"{name}Tensor" for name in _TYPES):
        dense, sparse = getattr(torch, name), getattr(torch.sparse, name, None)
        setattr(torch.cuda, name, _tensor_type(state, "torch.cuda", name, "cuda", dense))
        if sparse and hasattr(torch.cuda.sparse, name):
            kind = _tensor_type(state, "torch.cuda.sparse", name, "cuda", sparse)
            setattr(torch.cuda.sparse, name, kind)
        if state.kind != CPU:
            setattr(torch, name, _tensor_type(state, "torch", name, CPU, dense))

    @around(torch, "set_default_tensor_type")
    def set_tensor_type(_: Any, t: Any) -> None:
        kind, dtype = legacy_type(state, t)
        state.resolve(kind)
        if kind not in (CPU, state.kind):
            # The cure could put new tensors on either device, so a mismatch would be a guess.
            state.recorder.judges_mixing = False
            state.events.once(
                NotRehearsed(f"Where tensors lie, once the default type is {kind}'s.")
            )
        state.default_device = None if CPU in (kind, state.kind) else state.kind
        torch.set_default_dtype(dtype)

    _install_constructor(state)


def _tensor_type(state: State, module: str, name: str, kind: str, on_cpu: Any) -> type:
    def unbuilt() -> Exception | None:
        if kind == CPU or type(usual := state.error_for(kind)) is not AssertionError:
            return None
        return TypeError(f"type {module}.{name} not available. {usual}.")

    class TensorType(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if kind == CPU and not (args and isinstance(args[0], torch.Tensor)):
                return on_cpu(*args, **kwargs)
            wanted = kwargs.pop("device", None)
            device = state.resolve(kind if wanted is None else wanted, unbuilt()) or CPU
            given = state.tags.get(args[0]) if args and isinstance(args[0], torch.Tensor) else None
            if given and given.device.partition(":")[0] != kind and kind in (CPU, state.kind):
                call = TorchCall(name, sites.here(), device)
                state.recorder.mismatch(call, device, Tag(given.device, call.site))
            made = on_cpu(*args, **kwargs)
            return made if given and given.device.startswith(kind) else made.to(device)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, on_cpu) and value.device.type == kind

    facts = {fact: getattr(on_cpu, fact) for fact in ("dtype", "layout", "is_sparse")}
    return TensorType(name, (), {"__module__": module, "is_cuda": kind != CPU, **facts})


def _install_constructor(state: State) -> None:
    """torch.Tensor(...) is of the default type, unless it is given a tensor."""
    construct = torch.Tensor.__new__

    @functools.wraps(construct)  # torch._dynamo checks its signature
    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        follows = state.default_device and not (args and isinstance(args[0], torch.Tensor))
        wanted = kwargs.pop("device", None) if follows else None
        # Under a dispatch mode torch cannot make a subclass here.
        made = construct(torch.Tensor, *args, **kwargs)
        if follows:
            made = made.to(state.default_device if wanted is None else wanted)
        return made if cls is torch.Tensor else made.as_subclass(cls)

    torch.Tensor.__new__ = staticmethod(new)
