"""torch.cuda, as the target would answer."""

from __future__ import annotations

import collections
import contextlib
from types import SimpleNamespace
from typing import Any, Iterator

import torch

from ... import sites
from ..shims import answer, replace
from ..shims.streams import Event, Stream, pass_for_torchs_own
from ..state import State

MEMORY_QUERIES = (
    "memory_allocated",
    "max_memory_allocated",
    "memory_reserved",
    "max_memory_reserved",
)
NO_EFFECT = (
    "empty_cache", "manual_seed", "manual_seed_all", "seed", "seed_all", "set_rng_state",
    "set_rng_state_all", "reset_peak_memory_stats", "reset_max_memory_allocated",
    "reset_accumulated_memory_stats", "set_per_process_memory_fraction", "set_stream",
    "ipc_collect",
)  # fmt: skip
_UNKNOWN_GPU = {"name": "NVIDIA GPU", "capability": None, "memory_bytes": None}


def install(state: State) -> None:
    gpus = state.target["gpus"] or [_UNKNOWN_GPU]
    present = state.kind == "cuda"
    pass_for_torchs_own()

    def index_of(device: Any = None) -> int:
        """Where CUDA is absent, the real call raises; `resolve` records that."""
        wanted = f"cuda:{device}" if isinstance(device, int) else device or "cuda"
        if not present and sites.owner_of(sites.caller()) == "torch":
            return 0
        return int((state.resolve(wanted) or "").partition(":")[2] or 0)

    def properties(device: Any = None) -> Any:
        gpu = gpus[index_of(device)]
        major, minor = gpu["capability"] or (8, 0)
        # Name, capability and memory are the target's. The rest is only plausible.
        return SimpleNamespace(
            name=gpu["name"],
            major=major,
            minor=minor,
            total_memory=gpu["memory_bytes"] or 16 * 2**30,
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
            uuid=f"virtual-{index_of(device)}",
            is_integrated=0,
            gcnArchName=gpu["name"],
        )

    def set_device(device: Any) -> None:
        if device != -1:
            state.thread.gpu = index_of(device)

    class DeviceContext:
        def __init__(self, device: Any) -> None:
            self._device = device

        def __enter__(self) -> None:
            self._outer = state.thread.gpu
            if self._device is not None:
                set_device(self._device)

        def __exit__(self, *_: Any) -> None:
            state.thread.gpu = self._outer

    class DeviceOf(DeviceContext):
        def __init__(self, tensor: Any) -> None:
            super().__init__(tensor.get_device() if tensor.is_cuda else None)

    def needing_cuda(base: type) -> type:
        def construct(self: Any, *args: Any, **kwargs: Any) -> None:
            index_of()
            base.__init__(self)  # type: ignore[misc]

        return type(base.__name__, (base,), {"__init__": construct})

    def synchronize(device: Any = None) -> None:
        index_of(device)

    def is_bf16_supported(including_emulation: bool = True) -> bool:
        emulated = including_emulation and state.target.get("emulates_bfloat16", True)
        return present and (emulated or properties().major >= 8)

    @contextlib.contextmanager
    def stream(_: Any) -> Iterator[None]:
        yield

    replace(
        torch.cuda,
        is_available=lambda: present and state.count > 0,
        device_count=lambda: state.count * present,
        is_initialized=answer(present),
        _lazy_init=answer(None),
        init=synchronize,
        synchronize=synchronize,
        current_device=index_of,
        set_device=set_device,
        device=DeviceContext,
        device_of=DeviceOf,
        get_device_properties=properties,
        get_device_name=lambda device=None: properties(device).name,
        get_device_capability=lambda device=None: (
            properties(device).major,
            properties(device).minor,
        ),
        mem_get_info=lambda device=None: (properties(device).total_memory,) * 2,
        is_bf16_supported=is_bf16_supported,
        is_current_stream_capturing=answer(False),
        get_rng_state=lambda device=None: torch.get_rng_state(),
        get_rng_state_all=lambda: [torch.get_rng_state()] * (state.count if present else 0),
        initial_seed=torch.initial_seed,
        memory_stats=lambda device=None: collections.defaultdict(int),
        memory_summary=answer(""),
        Event=needing_cuda(Event),
        Stream=needing_cuda(Stream),
        stream=stream,
        current_stream=answer(Stream()),
        default_stream=answer(Stream()),
        **dict.fromkeys(MEMORY_QUERIES, answer(0)),
        **dict.fromkeys(NO_EFFECT, answer(None)),
    )
    replace(torch.cuda.nvtx, range_push=answer(0), range_pop=answer(0), mark=answer(None))
    # Or a CUDA build flattens RNN weights with cuDNN.
    replace(torch.backends.cudnn.m, is_acceptable=answer(False))
    replace(torch.backends.cudnn, is_acceptable=answer(False))
