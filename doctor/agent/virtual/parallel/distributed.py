"""Real torch.distributed and real DDP, with gloo in place of nccl."""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import unserializable_hook

from ... import sites
from ...hooks import around
from ...protocol.base import NOWHERE, Site
from ...protocol.incidents import DdpUnused
from ..memory.blocks import GRADIENTS
from ..refusals import refuse
from ..shims import answer
from ..state import State
from ..tags import CPU, without_modes
from . import back_ends, batch_norm, collectives, functional, groups, sharding
from .calls import Calls
from .data_parallel import require_on

_EMBEDDINGS = (torch.nn.Embedding, torch.nn.EmbeddingBag)
_UNFINISHED = "Expected to have finished reduction"


def install(state: State) -> None:
    """Process groups, collectives and DDP, where this torch has them."""
    if dist.is_available():
        calls = Calls(state)
        calls.install()
        groups.install(state, calls)
        collectives.install(state, calls)
        for part in (functional, sharding, batch_norm):
            part.install(state)
        _install_ddp(state, calls)


def _check_module(state: State, ddp: Any, module: Any) -> None:
    """As DDP's constructor would, which sees only the CPU."""
    ignored = ddp.parameters_to_ignore
    weights = [weight for name, weight in module.named_parameters() if name not in ignored]
    kinds = {weight.device.type for weight in weights}
    if len(kinds) > 1:
        refuse(state.spec, "ddp-two-kinds", sorted(kinds))
    elif weights:
        ddp.device = weights[0].device
        if group := groups.GROUPS.get(ddp.process_group):
            backend = back_ends.check_device(state, group, "allgather_", weights[0])
            for part in module.modules() if backend == "nccl" else ():
                if isinstance(part, _EMBEDDINGS) and part.sparse and part.weight.requires_grad:
                    made = state.modules.made_at.get(id(part), NOWHERE)
                    part.weight.register_hook(unserializable_hook(_refusing_sparse(state, made)))
        if kinds == {CPU} and any(isinstance(m, torch.nn.SyncBatchNorm) for m in module.modules()):
            refuse(state.spec, "sync-batch-norm-on-cpu")


def _refusing_sparse(state: State, made: Site) -> Callable[[Any], None]:
    def refuse_sparse(grad: Any) -> None:
        if grad.is_sparse:
            refuse(state.spec, "nccl-sparse-sum", made=made)

    return refuse_sparse


def _hold_buckets(state: State, ddp: Any, module: Any) -> None:
    """The reducer keeps a second copy of every gradient, out of the modes' sight."""
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    first = state.roles.block_of(trained[0]) if trained else None
    if first and not ddp.gradient_as_bucket_view:
        size = sum(weight.numel() * weight.element_size() for weight in trained)
        block = state.ledger.open(first.device, size, sites.here())
        block.role, block.scales, block.is_float32 = GRADIENTS, False, first.is_float32
        weakref.finalize(ddp, state.ledger.close, block).atexit = False


def _install_ddp(state: State, calls: Calls) -> None:
    @around(sys.modules[DistributedDataParallel.__module__], "_verify_param_shape_across_processes")
    def verified(verify: Any, process_group: Any, tensors: Any, logger: Any = None) -> Any:
        if group := groups.GROUPS.get(process_group):
            elements = sum(weight.numel() for weight in tensors)
            size = f"{len(tensors)} parameters with {elements} elements"
            calls.post(group, "DDP's comparison", size)
        return verify(process_group, tensors, logger)

    @around(DistributedDataParallel, "__init__")
    def construct_on_cpu(
        construct: Any,
        ddp: Any,
        module: Any,
        device_ids: Any = None,
        output_device: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        home = state.resolve(device_ids[0]) if device_ids else None
        if home:
            require_on(state, module, home, "DistributedDataParallel")
        with without_modes():
            # With shapes alone there is nothing to reduce, and the buckets would be real.
            reduced = torch.nn.Linear(1, 1) if state.is_shapes_only else module
            construct(ddp, reduced, None, None, *args, **kwargs)
            ddp.module = module
        _check_module(state, ddp, module)
        _hold_buckets(state, ddp, module)
        vars(ddp)["_rehearsal"] = home, _GradientWatch(module, calls, ddp.process_group)

    @around(DistributedDataParallel, "forward")
    def checked_forward(forward: Any, ddp: Any, /, *args: Any, **kwargs: Any) -> Any:
        home, watch = vars(ddp).get("_rehearsal", (None, None))
        if home:  # as device_ids would have it
            args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to(home), (args, kwargs))
        if watch is None or not watch.given_up:
            missed = watch.without_gradient() if watch else []
            refusal = RuntimeError(_UNFINISHED)
            if watch and torch.is_grad_enabled() and ddp.require_backward_grad_sync:
                watch.expect_reduction(ddp.static_graph or not ddp.find_unused_parameters)
            if state.is_shapes_only:
                allowed = ddp.find_unused_parameters or ddp.static_graph
                if allowed or not missed:
                    buffers = list(ddp.module.buffers())
                    if buffers and ddp.broadcast_buffers and ddp.require_forward_param_sync:
                        dist._broadcast_coalesced(ddp.process_group, buffers, 0)
                    ddp.require_forward_param_sync = bool(watch and watch.will_reduce)
                    return ddp.module(*args, **kwargs)
            else:
                try:
                    return forward(ddp, *args, **kwargs)
                except RuntimeError as error:
                    if watch is None or _UNFINISHED not in str(error):
                        raise
                    refusal = error
            owner = ddp.module.get_submodule(missed[0].rpartition(".")[0]) if missed else ddp
            site, made = (state.modules.made_at.get(id(part), NOWHERE) for part in (ddp, owner))
            state.recorder.incident(DdpUnused(site or sites.here(), made, tuple(missed)), refusal)
            watch.given_up = True
            ddp.reducer = ddp.logger = None  # and their hooks, so that the run can go on
        return ddp.module(*args, **kwargs)

    DistributedDataParallel._passing_sync_batchnorm_handle = answer(None)


class _GradientWatch:
    will_reduce = False
    _has_reduced = _has_rebuilt = False

    def __init__(self, module: Any, calls: Calls, own: Any) -> None:
        self._calls, self._group = calls, groups.GROUPS.get(own)
        trained = {name: w for name, w in module.named_parameters() if w.requires_grad}
        self._names = list(trained)
        self._reached: set[str] = set()
        self._missed: list[str] = []
        self.given_up = False
        for name, weight in trained.items():
            weight.register_hook(unserializable_hook(functools.partial(self._note, name)))

    def expect_reduction(self, rebuilds: bool) -> None:
        """After its first, the reducer has all ranks agree on new buckets."""
        self.will_reduce = True
        if self._group and rebuilds and self._has_reduced and not self._has_rebuilt:
            self._has_rebuilt = True
            if not self._calls.has_joined:  # a rank that has joined does so unseen
                self._calls.post(self._group, "DDP's broadcast of its buckets")

    def _note(self, name: str, _: Any) -> None:
        self._reached.add(name)
        if self.will_reduce and self._group:  # the reducer's own calls are C++'s
            self.will_reduce, self._has_reduced = False, True
            posted = self._calls.post(self._group, "DDP's all_reduce of gradients", blocks=False)
            engine = torch.autograd.Variable._execution_engine
            engine.queue_callback(lambda: self._calls.wait_for(posted))

    def __reduce__(self) -> Any:
        """A copy of the wrapper is not watched."""
        return type(None), ()

    def without_gradient(self) -> list[str]:
        """In the last backward pass."""
        if self._reached:
            self._missed = [name for name in self._names if name not in self._reached]
        self._reached = set()
        return self._missed
