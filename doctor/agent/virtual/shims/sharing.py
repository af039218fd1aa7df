"""Tensors on their way between processes, and DataLoaders."""

import pickle
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions
from torch.utils.data._utils import collate

from ... import sites
from ...hooks import around
from ...protocol.incidents import WorkerDevice
from ..state import State
from ..tags import CPU


def install(state: State) -> None:
    """A tensor keeps its tag in another process, and a loader the line that made it."""
    stack_shared = collate.default_collate_fn_map[torch.Tensor]

    @around(torch.utils.data.DataLoader, "__init__")
    def noted(construct: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        key = id(loader.dataset)
        if key not in state.loader_sites:  # a framework's copy of a loader keeps the user's line
            state.loader_sites[key] = sites.here()
            # The next data set can get the same id. A list takes no weak reference.
            owner = loader.dataset if type(loader.dataset).__weakrefoffset__ else loader
            weakref.finalize(owner, state.loader_sites.pop, key, None)
        state.roles.loader_batches.add(getattr(loader.batch_sampler, "batch_size", 0))

    def stack(batch: Any, **options: Any) -> Any:
        on_cpu = state.tags.device_of(batch[0]) == CPU
        return stack_shared(batch, **options) if on_cpu else torch.stack(batch)

    def reduce(tensor: Any) -> Any:
        """Pickling would drop the tag."""
        tag = state.tags.get(tensor)
        hollow = state.shapes and state.shapes.hollow.holds(tensor)
        if tag is None or (tag.device == CPU and not hollow):
            return reductions.reduce_tensor(tensor)
        shared = tag.device == CPU or state.spec.shares_tensors
        if not shared and torch.utils.data.get_worker_info():
            state.recorder.incident(WorkerDevice(tag.born, how="returned"))
        copy = pickle.dumps(tensor.detach().cpu())  # by value, since nothing would keep it alive
        return _arrive, (copy, tag.device, tensor.requires_grad, type(tensor) is not torch.Tensor)

    collate.default_collate_fn_map[torch.Tensor] = stack
    ForkingPickler.register(torch.Tensor, reduce)
    ForkingPickler.register(torch.nn.Parameter, reduce)


def _arrive(copy: bytes, device: str, requires_grad: bool, is_parameter: bool) -> Any:
    moved = pickle.loads(copy).to(device)
    if is_parameter:
        return torch.nn.Parameter(moved, requires_grad)
    return moved.requires_grad_(requires_grad)
