"""Functions that the target computes with other kernels than the CPU, and so in other memory."""

from __future__ import annotations

import contextlib
import types
from typing import Any, Callable, Iterator

import torch
from torch.utils._mode_utils import no_dispatch

from .calls import running
from .state import State, TorchCall
from .tags import CPU, tensors_in

_HALF = (torch.float16, torch.bfloat16)
_ATTENTION = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
_CPU_FLASH = 1  # as SDPBackend counts
_WIDEST_FLASH_HEAD = 256


def as_the_target(
    state: State, call: TorchCall, func: Any, args: Any, kwargs: dict[str, Any]
) -> Any:
    stand_in = _STAND_INS.get(call.name) if state.tags.sees_frees else None
    if stand_in is None or (call.device or CPU) == CPU or not _is_ordinary(func, args, kwargs):
        return func(*args, **kwargs)
    return stand_in(state, call, func, args, kwargs)


def _is_ordinary(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    tensors = tensors_in(*args, *kwargs.values())
    return (
        bool(tensors)
        and isinstance(func, types.BuiltinFunctionType)
        and tensors[0].is_floating_point()
        and not any(t.is_nested or t.is_sparse or t.is_meta for t in tensors)
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
    )


def _dropout(state: State, call: TorchCall, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """CUDA keeps a mask of one byte an element. The CPU keeps noise in the input's dtype."""
    given = {**dict(zip(("input", "p", "train"), args)), **kwargs}
    if state.kind == "cuda" and given["train"] and 0 < given["p"] < 1 and given["input"].numel():
        return torch.native_dropout(given["input"], given["p"], True)[0]
    return func(*args, **kwargs)


def _rms_norm(state: State, call: TorchCall, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    given = {**dict(zip(("input", "normalized_shape", "weight", "eps"), args)), **kwargs}
    weight = given.get("weight")
    if state.target.get("fuses_rms_norm") and (
        weight is None or weight.dtype == given["input"].dtype
    ):
        return _as_one_kernel(state, call, func, given, keeps_output=False)
    return func(*args, **kwargs)


def _attention(state: State, call: TorchCall, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    given = {**dict(zip(_ATTENTION, args)), **kwargs}
    if not all(isinstance(given.get(name), torch.Tensor) for name in _ATTENTION[:3]):
        return func(*args, **kwargs)
    if state.kind == "cuda" and _cuda_fuses(state, call, given):
        # A fused kernel keeps no mask for its dropout, and the CPU's own takes no dropout.
        if 0 < given.get("dropout_p", 0) < 1:
            given["dropout_p"] = 0.0
        if _cpu_fuses(given):
            return func(**given)
        return _as_one_kernel(state, call, func, given, keeps_output=True)
    trains = torch.is_grad_enabled() and any(t.requires_grad for t in tensors_in(*given.values()))
    with contextlib.nullcontext() if state.kind == "mps" and not trains else _math_alone():
        return func(*args, **kwargs)


@contextlib.contextmanager
def _math_alone() -> Iterator[None]:
    switches = torch.backends.cuda  # the CPU obeys them too
    flash, math = switches.flash_sdp_enabled(), switches.math_sdp_enabled()
    switches.enable_flash_sdp(False)
    switches.enable_math_sdp(True)
    try:
        yield
    finally:
        switches.enable_flash_sdp(flash)
        switches.enable_math_sdp(math)


def _cuda_fuses(state: State, call: TorchCall, given: dict[str, Any]) -> bool:
    """As sdp_utils.cpp chooses. Where releases differ it says yes, which counts less."""
    query, key, value = tensors = [given[name] for name in _ATTENTION[:3]]
    if any(t.dim() != 4 or t.stride(-1) != 1 or t.size(0) != query.size(0) for t in tensors):
        return False
    gpus, index = state.target["gpus"], int((call.device or "").partition(":")[2] or 0)
    major = ((gpus[index]["capability"] if index < len(gpus) else None) or (8, 0))[0]
    half, switches = query.dtype in _HALF, torch.backends.cuda
    grouped = query.size(1) != key.size(1)
    if half and major >= 8 and query.size(-1) <= _WIDEST_FLASH_HEAD:
        plain = given.get("attn_mask") is None and query.size(-1) == value.size(-1)
        cudnn = major >= 9 and getattr(switches, "cudnn_sdp_enabled", bool)()
        if cudnn or (plain and switches.flash_sdp_enabled()):
            return True
    dtypes = (torch.float32, torch.float16, *[torch.bfloat16] * (major >= 8))
    alignment = 8 if half and major >= 7 else 4 if major >= 8 else 1
    return bool(
        switches.mem_efficient_sdp_enabled()
        and major >= 5
        and query.dtype in dtypes
        and not grouped
        and not any(t.size(-1) % alignment for t in tensors)
    )


def _cpu_fuses(given: dict[str, Any]) -> bool:
    try:
        with no_dispatch():
            return bool(torch._fused_sdp_choice(**given) == _CPU_FLASH)
    except RuntimeError:  # the call itself will say what is wrong
        return False


def _as_one_kernel(
    state: State, call: TorchCall, func: Any, given: dict[str, Any], keeps_output: bool
) -> Any:
    names = [name for name, value in given.items() if isinstance(value, torch.Tensor)]
    others = {name: value for name, value in given.items() if name not in names}

    @contextlib.contextmanager
    def unseen() -> Iterator[None]:
        outer, state.thread.standing_in = state.thread.standing_in, True
        try:
            with running(state, call), torch._C.DisableTorchFunction(), _math_alone():
                yield
        finally:
            state.thread.standing_in = outer

    def count(results: Any) -> Any:
        for block in filter(None, map(state.roles.block_of, tensors_in(results))):
            block.counted = True
        return results

    def compute(*tensors: Any) -> Any:
        return func(**others, **dict(zip(names, tensors)))

    return _OneKernel.apply((compute, unseen, count, keeps_output), *(given[n] for n in names))


class _OneKernel(torch.autograd.Function):  # type: ignore[misc]
    """Saves only what a fused kernel saves, and computes the rest again in backward."""

    @staticmethod
    def forward(ctx: Any, kernel: Any, *tensors: Any) -> Any:
        compute, unseen, count, keeps_output = ctx.kernel = kernel
        with unseen():
            output = compute(*tensors)
            output = output.clone() if output._is_view() else output  # or it is read-only
        ctx.save_for_backward(*tensors, output if keeps_output else None)
        return count(output)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        compute, unseen, count, _ = ctx.kernel
        saved, needed, twice = ctx.saved_tensors, ctx.needs_input_grad[1:], torch.is_grad_enabled()
        with unseen(), torch.enable_grad():
            tensors = [
                t.view_as(t) if twice else t.detach().requires_grad_(need)
                for t, need in zip(saved, needed)
            ]
            wanted = [tensor for tensor, need in zip(tensors, needed) if need]
            weighted = (compute(*tensors) * grad).sum()  # as grad_outputs, it would import sympy
            found = iter(torch.autograd.grad(weighted, wanted, create_graph=twice))
        return (None, *count([next(found) if need else None for need in needed]))


_STAND_INS: dict[str, Callable[..., Any]] = {
    "dropout": _dropout,
    "rms_norm": _rms_norm,
    "scaled_dot_product_attention": _attention,
}
