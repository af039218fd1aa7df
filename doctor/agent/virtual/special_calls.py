"""Functions with rules of their own: arguments that must stay on the CPU, FFTs, attention."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import torch

from ..protocol.incidents import Attention, HalfFft, MustBeCpu
from .state import State, TorchCall
from .tags import CPU

# By function, the place and name of an argument that real kernels read on the host.
_ON_THE_HOST = {
    "_pack_padded_sequence": (1, "lengths"),
    "_pad_packed_sequence": (1, "batch_sizes"),
    "tensor_split": (1, "tensor_indices_or_sections"),
}
_BACK_ENDS = ("flash", "mem_efficient", "math", "cudnn")


def check_host_arguments(state: State, call: TorchCall, args: Any, kwargs: dict[str, Any]) -> None:
    place, name = _ON_THE_HOST.get(call.name, (0, ""))
    value = name and (args[place] if place < len(args) else kwargs.get(name))
    if isinstance(value, torch.Tensor):
        require_cpu(state, call, value, name)


def require_cpu(state: State, call: TorchCall, tensor: Any, name: str) -> None:
    tag = state.tags.get(tensor)
    if tag and tag.device != CPU and not tag.goes_anywhere:
        state.recorder.incident(
            MustBeCpu(call.site, tag.born, call=call.name, argument=name, found=tag.device)
        )


def widened_for_fft(state: State, call: TorchCall, args: Any, kwargs: dict[str, Any]) -> Any:
    """cuFFT takes float16 where every transformed size is a power of two. The CPU never does."""
    signal = args[0] if args and call.name.startswith("fft_") and "shift" not in call.name else None
    on_cuda = (call.device or CPU).startswith("cuda")
    if not (
        on_cuda
        and isinstance(signal, torch.Tensor)
        and signal.dtype in (torch.float16, torch.bfloat16)
    ):
        return args
    given = {**dict(zip(("s", "dim"), args[1:])), **kwargs}
    usual = (
        range(signal.dim())
        if call.name.endswith("n")
        else (-2, -1)
        if call.name.endswith("2")
        else -1
    )
    dims, sizes = given.get("dim"), given.get("s") or given.get("n")
    sizes = (
        _listed(sizes)
        if sizes
        else [signal.size(d) for d in _listed(usual if dims is None else dims)]
    )
    inverse_of_real = "irfft" in call.name or call.name.startswith("fft_hfft")  # whose sizes differ
    if (
        signal.dtype is torch.float16
        and not inverse_of_real
        and any(n & (n - 1) for n in sizes if n > 0)
    ):
        state.recorder.incident(HalfFft(call.site, sizes=tuple(sizes)))
    return (signal.float(), *args[1:])


def _listed(value: Any) -> list[int]:
    return [value] if isinstance(value, int) else list(value)


@contextlib.contextmanager
def attention_back_ends(
    state: State, call: TorchCall, args: Any, kwargs: dict[str, Any]
) -> Iterator[None]:
    """Notes which back ends the program has left on, and lets the CPU use its own."""
    switches = torch.backends.cuda
    if (
        call.name != "scaled_dot_product_attention"
        or call.device == CPU
        or switches.math_sdp_enabled()
    ):
        yield
        return
    enabled = [name for name in _BACK_ENDS if getattr(switches, f"{name}_sdp_enabled", bool)()]
    query = args[0] if args else kwargs["query"]
    masked = (args[3] if len(args) > 3 else kwargs.get("attn_mask")) is not None
    dtype = str(query.dtype).partition(".")[2]
    state.recorder.incident(
        Attention(call.site, enabled=tuple(enabled), dtype=dtype, masked=masked)
    )
    switches.enable_math_sdp(True)
    try:
        yield
    finally:
        switches.enable_math_sdp(False)
