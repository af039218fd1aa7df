"""torch.cuda, as the target would answer."""

import operator
from types import SimpleNamespace
from typing import Any

import torch

from ....protocol.base import Gpu
from ...parallel import data_parallel, rnn
from ...shims import answer, replace
from ...state import State
from .. import generic
from . import kernels

_TYPES = ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Short", "Char", "Byte", "Bool")


def install(state: State) -> None:
    """Only a CUDA target gets CUDA's kernels, and a DataParallel that does more than pass on."""
    gpus, present = state.spec.gpus or [Gpu("NVIDIA GPU", None)], state.kind == "cuda"

    def properties(device: Any = None) -> Any:
        index = generic.index_of(state, "cuda", device)
        gpu = gpus[index]
        major, minor = gpu.capability or (8, 0)
        # Name, capability and memory are the target's. The rest is only plausible.
        return SimpleNamespace(
            name=gpu.name,
            major=major,
            minor=minor,
            total_memory=gpu.memory_bytes or 16 * 2**30,
            multi_processor_count=108,
            max_threads_per_multi_processor=2048,
            max_threads_per_block=1024,
            regs_per_multiprocessor=65536,
            shared_memory_per_block=49152,
            shared_memory_per_block_optin=101376,
            shared_memory_per_multiprocessor=102400,
            L2_cache_size=40 * 2**20,
            clock_rate=1_410_000,
            memory_clock_rate=1_215_000,
            memory_bus_width=5120,
            warp_size=32,
            is_multi_gpu_board=0,
            uuid=f"virtual-{index}",
            is_integrated=0,
            gcnArchName=gpu.name,
        )

    def is_bf16_supported(including_emulation: bool = True) -> bool:
        emulated = including_emulation and state.spec.emulates_bfloat16
        return present and (emulated or properties().major >= 8)

    capability = operator.attrgetter("major", "minor")
    generic.install(
        state,
        "cuda",
        get_device_properties=properties,
        get_device_name=lambda device=None: properties(device).name,
        get_device_capability=lambda device=None: capability(properties(device)),
        mem_get_info=lambda device=None: (properties(device).total_memory,) * 2,
        is_bf16_supported=is_bf16_supported,
        **{f"{name}Tensor": _cuda_type(f"{name}Tensor") for name in _TYPES},
    )
    replace(torch.cuda.nvtx, range_push=answer(0), range_pop=answer(0), mark=answer(None))
    # Or a CUDA build flattens RNN weights with cuDNN.
    replace(torch.backends.cudnn.m, is_acceptable=answer(False))
    replace(torch.backends.cudnn, is_acceptable=answer(False))
    for part in (kernels, data_parallel, rnn) if present else ():
        part.install(state)


def _cuda_type(name: str) -> type:
    on_cpu = getattr(torch, name)

    class CudaType(type):
        def __call__(cls, *args: Any, device: Any = None) -> Any:
            is_tensor = args and isinstance(args[0], torch.Tensor)
            return (args[0] if is_tensor else on_cpu(*args)).to(device or "cuda", on_cpu.dtype)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, on_cpu) and value.is_cuda

    return CudaType(name, (), {"__module__": "torch.cuda", "dtype": on_cpu.dtype, "is_cuda": True})
