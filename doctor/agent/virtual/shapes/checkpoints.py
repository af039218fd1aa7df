"""torch.load without reading weights, and torch.save without writing them."""

import sys
from typing import Any

import torch

from ...hooks import around
from ..tags import Tag, Tags
from .hollow import Hollow, Layout

_LARGEST_READ = 2**12  # bytes of floats, as of a step count or a scale
_MARK = "torchdoctor.hollow"


def is_weight(dtype: Any, nbytes: int) -> bool:
    """Wider integers are token ids or labels. The narrow ones may be quantised weights."""
    if dtype in (torch.int8, torch.uint8):
        return nbytes > 2**20
    return bool(getattr(dtype, "is_floating_point", False)) and nbytes > _LARGEST_READ


def install_load(hollow: Hollow) -> None:
    """A weight in a checkpoint comes back hollow."""

    class Archive:
        def __init__(self, real: Any) -> None:
            self._real = real

        def __getattr__(self, name: str) -> Any:
            return getattr(self._real, name)

        def get_storage_from_record(self, name: str, nbytes: int, kind: Any) -> Any:
            # Only the caller, load_tensor, knows what the record holds.
            if is_weight(sys._getframe(1).f_locals.get("dtype"), nbytes):
                return hollow.make(Layout(torch.uint8, (nbytes,), (1,)))
            return self._real.get_storage_from_record(name, nbytes, kind)

    @around(torch.serialization, "_load")
    def unpickle(original: Any, archive: Any, *args: Any, **kwargs: Any) -> Any:
        return original(Archive(archive), *args, **kwargs)

    def unmapped(load: Any, /, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("mmap", None)  # the kernel refuses to map a file larger than its memory
        return load(*args, **kwargs)

    around(torch, "load")(unmapped)
    around(torch.serialization, "load")(unmapped)


def install_save(hollow: Hollow, tags: Tags) -> None:
    """A hollow tensor is saved as one element with strides of zero."""

    @around(torch.Tensor, "_reduce_ex_internal")
    def reduce_hollow(reduce: Any, tensor: Any, protocol: int) -> Any:
        if not hollow.holds(tensor) or tensor.layout is not torch.strided:
            return reduce(tensor, protocol)
        stand_in = hollow.stand_in(tensor).requires_grad_(tensor.requires_grad)
        tags.place(stand_in, tags.device_of(tensor))
        maker, arguments = reduce(stand_in, protocol)
        if maker is torch._utils._rebuild_tensor_v2:
            arguments[5][_MARK] = True  # among the backward hooks, where there is room
        return maker, arguments

    @around(torch._utils, "_rebuild_tensor_v2")
    def rebuild_hollow(rebuild: Any, storage: Any, offset: Any, shape: Any, *rest: Any) -> Any:
        needs_grad, hooks = rest[1:3]
        if not (hooks and hooks.pop(_MARK, False)):
            return rebuild(storage, offset, shape, *rest)
        tensor = hollow.make(Layout.dense(storage.dtype, shape))
        if saved := tags.of_storage(storage._untyped_storage):
            tags.add(tensor, Tag(saved.device, saved.born))
        return tensor.requires_grad_(needs_grad)
