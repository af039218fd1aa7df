"""torch.cuda, as the target would answer."""

import importlib.util
from types import SimpleNamespace
from typing import Any

import torch

from ....protocol.base import Gpu
from ...parallel import data_parallel, rnn
from ...shims import answer, replace
from ...state import State
from .. import generic
from ..driver import Driver
from ..streams import Stream
from . import build, graphs, kernels

_GAUGES = "utilization memory_usage temperature power_draw clock_rate device_memory_used"
_NO_EFFECT = """record_memory_history record_memory_history_legacy setMemoryMetadata
    cudaCachingAllocator_enable cudaCachingAllocator_set_allocator_settings"""


def install(state: State) -> None:
    """Only a CUDA target gets CUDA's kernels, and a DataParallel that does more than pass on."""
    driver, gpus = Driver(state, "cuda"), state.spec.gpus or [Gpu("NVIDIA GPU", None)]

    def properties(device: Any = None) -> Any:
        index = driver.index(getattr(device, "idx", device), "torch.cuda.get_device_properties")
        gpu = gpus[index]
        major, minor = gpu.capability or (8, 0)
        # Name, capability and memory are the target's. The rest is only plausible.
        return SimpleNamespace(
            name=gpu.name,
            major=major,
            minor=minor,
            total_memory=state.counters.total(index),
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
        return emulated or properties().major >= 8

    summary = torch.cuda.memory_summary

    def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
        driver.index(device, "torch.cuda.memory_summary")
        return str(summary(device, abbreviated)) if driver.present else ""

    primitives = {
        **dict.fromkeys(_NO_EFFECT.split(), answer(None)),
        "isCurrentStreamCapturing": lambda: Stream.capturing is not None,
        "canDeviceAccessPeer": lambda device, peer: device != peer,
        "getAllocatorBackend": answer("native"),
        "getArchFlags": getattr(torch._C, "_cuda_getArchFlags", answer(None)),
        "get_sync_debug_mode": answer(0),
        "hostMemoryStats": dict,
        "memorySnapshot": lambda *_: {"segments": [], "device_traces": []},
    }
    generic.install(
        driver,
        primitives,
        get_device_properties=properties,
        get_device_name=None,
        # Without the device it is torch's own, which raises in older releases.
        is_bf16_supported=is_bf16_supported if driver.present else None,
        memory_summary=memory_summary,
    )
    _install_libraries(driver)
    build.install(state)
    graphs.install(driver)
    for part in (kernels, data_parallel, rnn) if driver.present else ():
        part.install(state)


def _install_libraries(driver: Driver) -> None:
    """The CUDA runtime's own functions, NVTX and NVML."""
    succeed = answer(0)
    calls = "cudaProfilerStart cudaProfilerStop cudaHostRegister cudaHostUnregister"
    torch.cuda._cudart = SimpleNamespace(
        **dict.fromkeys(calls.split(), succeed),
        cudaError=SimpleNamespace(success=0),
        cudaMemGetInfo=lambda index: driver.state.counters.free_and_total(max(index, 0)),
    )
    calls = "rangePushA rangePop rangeStartA rangeEnd deviceRangeStart deviceRangeEnd markA"
    mark = succeed if generic.is_only_idle(driver) else driver.needing(succeed)
    torch.cuda.nvtx._nvtx = SimpleNamespace(**dict.fromkeys(calls.split(), mark))

    def gauge(name: str) -> Any:
        return lambda device=None: driver.index(device, f"torch.cuda.{name}") * 0

    # Without that package these raise on a real GPU too.
    if not driver.present or importlib.util.find_spec("pynvml"):
        replace(torch.cuda, **{name: gauge(name) for name in _GAUGES.split()})
    replace(torch.cuda, list_gpu_processes=answer("no processes are running"))
