"""Keeps tags across torch.save and torch.load."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from ... import sites
from ..state import State
from ..tags import CPU, Tag, of_kind
from . import replace

_BEFORE_TORCHS_OWN = 1


def install(state: State) -> None:
    """Registers the virtual device with torch's serialization, ahead of the real ones."""

    def location_of(storage: Any) -> str | None:
        tag = state.tags.of_storage(storage)
        return tag.device if tag and tag.device != CPU else None

    def restore(storage: Any, location: str) -> Any:
        if not location.startswith(state.spec.accelerators):
            return None
        untyped = getattr(storage, "_untyped_storage", storage)
        state.tags.add_storage(untyped, Tag(state.resolve(location) or CPU, sites.here()))
        return storage

    torch.serialization.register_package(_BEFORE_TORCHS_OWN, location_of, restore)

    def copy_to(storage: Any, device: Any) -> Any:
        place = state.resolve(device)
        if (location_of(storage) or CPU) == place:
            return storage
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            copy = storage.clone()
        state.tags.add_storage(copy, Tag(place or CPU, sites.here()))
        return copy

    def to_gpu(storage: Any, device: Any = None, non_blocking: bool = False, **_: Any) -> Any:
        return copy_to(storage, of_kind("cuda", device))

    # A function that is given as map_location moves storages.
    replace(
        torch.UntypedStorage,
        cuda=to_gpu,
        mps=lambda storage: copy_to(storage, "mps"),
        cpu=lambda storage: copy_to(storage, CPU),
        to=lambda storage, *, device, non_blocking=False: copy_to(storage, device),
    )
