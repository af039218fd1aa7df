"""What torch.cuda, torch.xpu and their like have in common, as the target would answer."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib.util
from typing import Any

import torch

from ... import sites
from ..shims import answer, replace
from ..state import State, real_device
from ..tags import CPU, number_of, of_kind
from ..tensor_api import add_kind
from .streams import Event, Stream

_MEMORY_QUERIES = "memory_allocated max_memory_allocated memory_reserved max_memory_reserved"
_NO_EFFECT = """empty_cache manual_seed manual_seed_all seed seed_all set_rng_state
    set_rng_state_all reset_peak_memory_stats reset_max_memory_allocated set_stream ipc_collect
    reset_accumulated_memory_stats set_per_process_memory_fraction _lazy_init"""


def index_of(state: State, kind: str, device: Any = None) -> int:
    """Where the kind is absent, the real call raises; `resolve` records that."""
    if state.kind != kind and sites.owner_of(sites.caller()) == "torch":
        return 0
    return number_of(state.resolve(of_kind(kind, device)))


def install(state: State, kind: str, **own: Any) -> None:
    """Patches the module torch.<kind>, and tensors. `own` adds answers, and overrules these."""
    add_kind(kind)
    if not importlib.util.find_spec(f"torch.{kind}"):
        return
    present, current = state.kind == kind, functools.partial(index_of, state, kind)

    def set_device(device: Any) -> None:
        if device not in (-1, None):
            state.thread.gpu = current(device)

    class DeviceContext:
        def __init__(self, device: Any) -> None:
            self._device = device

        def __enter__(self) -> None:
            self._outer = state.thread.gpu
            set_device(self._device)

        def __exit__(self, *_: Any) -> None:
            state.thread.gpu = self._outer

    class DeviceOf(DeviceContext):
        def __init__(self, tensor: Any) -> None:
            super().__init__(tensor.get_device() if getattr(tensor, f"is_{kind}") else None)

    def needing_device(base: type) -> type:
        def construct(self: Any, *args: Any, **kwargs: Any) -> None:
            current()

        return type(base.__name__, (base,), {"__init__": construct})

    def synchronize(device: Any = None) -> None:
        current(device)

    answers: dict[str, Any] = dict(
        _common(state, present),
        is_initialized=answer(present),
        is_bf16_supported=answer(present),
        init=synchronize,
        synchronize=synchronize,
        current_device=current,
        set_device=set_device,
        device=DeviceContext,
        device_of=DeviceOf,
        get_device_name=answer(kind),
        is_current_stream_capturing=answer(False),
        get_rng_state=lambda device=None: torch.get_rng_state(),
        get_rng_state_all=lambda: [torch.get_rng_state()] * (state.count if present else 0),
        initial_seed=torch.initial_seed,
        memory_stats=lambda device=None: collections.defaultdict(int),
        memory_summary=answer(""),
        Event=needing_device(Event),
        Stream=needing_device(Stream),
        stream=answer(contextlib.nullcontext()),
        default_stream=answer(Stream()),
    )
    replace(importlib.import_module(f"torch.{kind}"), **{**answers, **own})


def install_accelerator(state: State) -> None:
    """torch.accelerator, which stands for whichever kind there is."""
    if not hasattr(torch, "accelerator"):
        return
    present = state.kind != CPU

    def set_index(device: Any) -> None:
        state.thread.gpu = number_of(state.resolve(device))

    replace(
        torch.accelerator,
        **_common(state, present),
        current_accelerator=answer(real_device(state.kind) if present else None),
        current_device_index=lambda: state.current_index,
        current_device_idx=lambda: state.current_index,
        set_device_index=set_index,
        set_device_idx=set_index,
        device_index=Stream,
        synchronize=answer(None),
    )
    if present:
        replace(torch, Event=Event, Stream=Stream)
    replace(torch._C, _get_accelerator=answer(real_device(state.kind)))


def _common(state: State, present: bool) -> dict[str, Any]:
    return dict(
        is_available=lambda: present and state.count > 0,
        device_count=lambda: state.count if present else 0,
        current_stream=answer(Stream()),
        **dict.fromkeys(_MEMORY_QUERIES.split(), answer(0)),
        **dict.fromkeys(_NO_EFFECT.split(), answer(None)),
    )
