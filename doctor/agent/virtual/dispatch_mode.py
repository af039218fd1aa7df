"""Sees every aten op: carries the tags through it, checks their mixing, and records it."""

from __future__ import annotations

import contextlib
import functools
from types import SimpleNamespace
from typing import Any, List, Tuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import sites
from . import mixing, subclasses
from .asserts import raise_if_asserted
from .calls import running
from .foreign.missing import only_the_cpu_lacks, without_kernel
from .graph import running_node
from .kernels import HALF, OpFacts, call_op, facts_of, run_on_cpu
from .limits import limits_of
from .memory import upcasts
from .recorder import ODDITIES
from .repeats import CHECKED_IN_BACKWARD
from .schemas import with_defaults
from .shims.randomness import drawing_on
from .state import State, TorchCall, real_device
from .tags import ANYWHERE, CPU, Tag, has_own_dispatch, storage_of, tensors_in

Operands = List[Tuple[str, Any, Tag]]
_NO_KERNEL = ("prim::", "profiler::", "detach", "lift_fresh", "alias")
_NOTHING = contextlib.nullcontext()
_PER_TENSOR = ("_foreach_", "_fused_", "_amp_foreach")


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op imports torch._dynamo, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and subclasses.steps_aside(self._state):
            return NotImplemented
        with torch._C.DisableTorchFunction():
            if not hasattr(op, "_schema"):
                return self.run_higher_order(op, args, kwargs or {})
            if types and subclasses.takes_over(types):
                return self.run_by_subclass(op, args, kwargs or {})
            return self.run(op, facts_of(op), args, kwargs or {})

    def run_by_subclass(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Its own ops are checked and counted. What it computes unseen lies with its inputs."""
        state, call = self._state, self._state.thread.call
        places = map(state.tags.device_of, tensors_in(args, *kwargs.values()))
        device = next((place for place in places if place != CPU), CPU)
        device = call.device or CPU if call and call.forced else device
        result = subclasses.hand_over(self, op, facts_of(op), args, kwargs, device)
        for tensor in tensors_in(result):
            if state.tags.get(tensor) is None:
                state.tags.add(tensor, tag := Tag(device, sites.here()))
                state.tags.add_wrapped(tensor, tag)
        return result

    def run_higher_order(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Such as flex_attention. Its functions run unseen, and its results lie with its inputs."""
        tags = self._state.tags
        places = (place for place in map(tags.device_of, tensors_in(args)) if place != CPU)
        shapes, device = self._state.shapes, next(places, CPU)
        result = shapes.run_higher_order(op, args, kwargs) if shapes else op(*args, **kwargs)
        for tensor in tensors_in(result):
            if tags.get(tensor) is None:
                tags.add(tensor, Tag(device, sites.here()))
        return result


class DispatchMode(_Mode):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._state = state

    def run(self, op: Any, facts: OpFacts, args: Any, kwargs: dict[str, Any]) -> Any:
        state = self._state
        # Only under inference mode: autograd takes these apart otherwise.
        if facts.implicit and _all_plain(args):
            with self:
                return op._op_dk(facts.composite, *args, **kwargs)
        is_odd = facts.is_random or "::" in facts.base
        ODDITIES.count += is_odd
        if (parts := state.decomposed.get(facts.name)) and _all_plain(args):
            with self:
                return parts(*args, **kwargs)
        if getattr(kwargs.get("device"), "type", None) == state.kind != CPU:
            # DTensor hands its local op on from C++, past the function mode.
            moving = TorchCall(facts.base, sites.here(), state.resolve(kwargs["device"]))
            moving.forced = True
            with running(state, moving):
                return self.run(op, facts, args, {**kwargs, "device": real_device(CPU)})
        named = dict(zip(facts.arguments, args), **kwargs)
        # Only Python lifts data, as torch.from_numpy does in a custom backward.
        node = None if state.thread.call or facts.base == "lift_fresh" else running_node()
        call = state.thread.call or node or TorchCall(facts.base, sites.here(), None)
        operands = self._operands(named, call, from_python=state.thread.call is not None)
        device = self._device(facts, operands, call, in_backward=node is not None)

        # The derivative of a call that is repeated is checked once.
        checked = None if node is None or state.shapes else CHECKED_IN_BACKWARD.get(node)
        form = checked is not None and (op, torch.is_grad_enabled(), *map(_form, operands))
        if checked and form in checked:
            result = call_op(op, facts, args, kwargs)
        elif (device or call.device or CPU) == CPU:
            result = _run(state, op, facts, args, kwargs, lambda given, named: op(*given, **named))
        else:
            flags = {"phase": "backward", "create_graph": torch.is_grad_enabled()} if node else {}
            draws, before = facts.is_random and named.get("generator") is None, ODDITIES.count
            with drawing_on(state, device or call.device) if draws else _NOTHING:
                try:
                    result = _on_device(state, call, flags, (), op, facts, args, kwargs)
                except (IndexError, RuntimeError) as error:
                    raise_if_asserted(state, facts.base, call, error)
                    raise
            if checked is not None and not is_odd and ODDITIES.count == before:
                checked.add(form)
        state.modules.progress += 1
        self._tag_results(facts, result, operands, call, device, in_backward=node is not None)
        if facts.name == "mkldnn_rnn_layer" and (device or CPU) != CPU:
            state.roles.note_lstm(result[0], workspace=result[3])
        return result

    def _operands(self, named: dict[str, Any], call: TorchCall, from_python: bool) -> Operands:
        operands = []
        in_forward = self._state.events.stage in ("forward", "eval")
        for name, value in named.items():
            for tensor in (value,) if type(value) is torch.Tensor else tensors_in(value):
                # A call tags its own arguments first, so an untagged tensor came from C++.
                tag = self._state.tags.get(tensor)
                if tag is None and (from_python or call.device):
                    continue
                if tag:
                    tag.used = tag.used or in_forward
                    operands.append((name, tensor, tag))
        return operands

    def _device(
        self, facts: OpFacts, operands: Operands, call: TorchCall, in_backward: bool
    ) -> str | None:
        """None where no operand decides it."""
        if call.forced or (in_backward and call.device):
            return call.device
        decided = [entry for entry in operands if entry[2].undecided is not call]
        if not decided:
            return None
        if facts.base in mixing.FOLLOW_FIRST:
            return operands[0][2].device
        # What C++ does unasked, as in DDP's reducer, is torch's own affair.
        # But torch 2.0 shows indexing to no function mode.
        asked = self._state.thread.call or (not in_backward and "index" in facts.base)
        if asked and call.name not in mixing.CALLS_THAT_MIX:
            firm = [entry for entry in decided if not entry[2].goes_anywhere]
            for group in mixing.by_place(firm) if _is_per_tensor(facts) else [firm]:
                if stray := mixing.find_stray(facts.name, group, facts.written):
                    self._state.recorder.mismatch(call, *stray)
        if len(decided) < len(operands) and not any(tensor.dim() for _, tensor, _ in decided):
            return call.device
        return next((tag.device for _, _, tag in decided if tag.device != CPU), CPU)

    def _tag_results(
        self,
        facts: OpFacts,
        result: Any,
        operands: Operands,
        call: TorchCall,
        device: str | None,
        in_backward: bool,
    ) -> None:
        state = self._state
        # A foreach op has hundreds of operands and as many results.
        is_per_tensor = _is_per_tensor(facts)
        sources = [tag.block for _, _, tag in operands[: 1 if is_per_tensor else None]]
        for index, tensor in enumerate(tensors_in(result)):
            if (known := state.tags.get(tensor)) is not None:
                if facts.written and known.block:  # which can resize it
                    state.ledger.resize(known.block, storage_of(tensor).nbytes())
                continue  # a view, or written in place
            if is_per_tensor and index < len(operands):
                device = operands[index][2].device
            tag = Tag(device or call.device or CPU, call.site)
            tag.typed = call.typed
            tag.from_numpy = facts.base == "lift_fresh" and call.name == facts.base
            if device is None:
                tag.undecided = call
            elif operands and all(source.undecided is ANYWHERE for _, _, source in operands):
                tag.undecided = ANYWHERE
            own = operands[index : index + 1] if is_per_tensor else operands
            _inherit(tag, tensor, own, call)
            state.tags.add(tensor, tag)
            if type(tensor) is not torch.Tensor:
                state.tags.add_wrapped(tensor, tag)
            if tag.block:
                tag.block.site = call.site
                state.roles.note_result(tag.block, tensor, sources, in_backward)
                upcasts.note_result(state, call, tag.block, sources)


class _Inside(_Mode):
    """Sees the ops that one on the device hides."""

    def __init__(self, state: State, *around: Any) -> None:
        super().__init__()
        self._state, self.run = state, functools.partial(_on_device, state, *around)


def _on_device(
    state: State,
    call: TorchCall,
    flags: dict[str, Any],
    within: tuple[str, ...],
    op: Any,
    facts: OpFacts,
    args: Any,
    kwargs: dict[str, Any],
) -> Any:
    """Checks, runs and records an op."""
    named, limits = dict(zip(facts.arguments, args), **kwargs), limits_of(state)
    if is_limited := limits.on(facts.name):
        limits.check_op(op, facts.name, call, named, None, within=within, **flags)
    if facts.composite and state.spec.opens_composites and _all_plain(args):
        with _Inside(state, call, flags, within if facts.implicit else (*within, facts.name)):
            result = op._op_dk(facts.composite, *args, **kwargs)
    else:
        on_cpu = functools.partial(run_on_cpu, op, facts, own=state.spec.integer_kernels)
        if substitute := state.substitutes.get(facts.name):
            ODDITIES.count += 1
            on_cpu = functools.partial(_substituted, substitute, op, named, on_cpu)
        try:
            result = _run(state, op, facts, args, kwargs, on_cpu)
        except NotImplementedError as error:
            ODDITIES.count += 1
            if not only_the_cpu_lacks(state, op, facts, error):
                raise
            result = without_kernel(state, op, facts, args, kwargs)
    if is_limited and result is not None:
        limits.check_op(op, facts.name, call, named, result, within=within, **flags)
    if not facts.implicit and not facts.name.startswith(_NO_KERNEL):
        first = result if type(result) is torch.Tensor else next(iter(tensors_in(result)), None)
        ODDITIES.count += first is not None and first.dtype in HALF
        state.recorder.op(facts.name, call, named, first, within=within, **flags)
    return result


def _form(operand: tuple[str, Any, Tag]) -> Any:
    tensor = operand[1]
    return tensor.dtype, tensor.shape, tensor.layout is torch.strided and tensor.stride()


def _substituted(substitute: Any, op: Any, named: dict[str, Any], usual: Any, *given: Any) -> Any:
    result = substitute(op, SimpleNamespace(**with_defaults(op, named)))
    return usual(*given) if result is NotImplemented else result


def _run(state: State, op: Any, facts: OpFacts, args: Any, kwargs: Any, real: Any) -> Any:
    return state.shapes.run(op, facts, args, kwargs, real) if state.shapes else real(args, kwargs)


def _inherit(tag: Tag, tensor: Any, operands: Operands, call: TorchCall) -> None:
    """A result takes its history from its operands, so that a finding can name the first cause."""
    older = [entry for entry in operands if entry[2].undecided is not call]
    if len(older) > 1:
        older.sort(key=lambda entry: entry[1].dim() == 0)
    dtype, holder, is_all_on_cpu = tensor.dtype, None, True
    for _, operand, source in reversed(older):  # so the first has the last word
        if operand.dtype is dtype:
            tag.typed, tag.from_numpy = source.typed, source.from_numpy
        if source.device == tag.device:
            tag.born = source.born
        holder, is_all_on_cpu = source.holder or holder, is_all_on_cpu and source.device == CPU
    if is_all_on_cpu:
        tag.holder = holder


def _is_per_tensor(facts: OpFacts) -> bool:
    return facts.base.startswith(_PER_TENSOR)


def _all_plain(args: Any) -> bool:
    """Other tensors can have kernels of their own for a composite."""
    return not any(
        has_own_dispatch(t) or t.layout is not torch.strided or t.is_nested
        for t in tensors_in(args)
    )
