"""Keeps tags across torch.save and torch.load."""

from __future__ import annotations

from typing import Any

import torch

from ... import sites
from ..state import State
from ..tags import CPU, Tag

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
