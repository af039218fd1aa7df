"""torch.mps and torch.backends.mps, as the target would answer."""

from __future__ import annotations

import importlib
import platform

import torch

from ..shims import answer, replace
from ..shims.streams import Event
from ..state import State


def install(state: State) -> None:
    present, macos = state.kind == "mps", state.target["macos"]

    def is_macos_or_newer(major: int, minor: int = 0) -> bool:
        return present and (macos is None or (*macos, 0)[:2] >= (major, minor))

    if present:
        platform.processor = answer("arm")  # Lightning asks before it offers mps

    def synchronize() -> None:
        state.resolve("mps")

    replace(
        torch.backends.mps,
        is_available=answer(present),
        is_built=answer(present),
        is_macos_or_newer=is_macos_or_newer,
        is_macos13_or_newer=lambda minor=0: is_macos_or_newer(13, minor),
        get_name=answer("Apple silicon"),
    )
    replace(
        importlib.import_module("torch.mps"),
        is_available=answer(present),
        device_count=answer(int(present)),
        synchronize=synchronize,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        current_allocated_memory=answer(0),
        driver_allocated_memory=answer(0),
        recommended_max_memory=answer(state.target.get("working_set") or 16 * 2**30),
        Event=Event,
        **dict.fromkeys(
            (
                "empty_cache",
                "manual_seed",
                "seed",
                "set_rng_state",
                "set_per_process_memory_fraction",
            ),
            answer(None),
        ),
    )
