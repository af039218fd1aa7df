"""Calls that a loop makes again and again. One that went plainly is not looked into again.

With the same line, settings and kinds of arguments it would be judged the same, so it runs at
torch's own speed, and only its results are tagged and counted.
"""

from __future__ import annotations

import collections
import threading
from typing import Any, Callable, NamedTuple, Tuple

import torch

from ..hooks import around
from ..protocol.base import Site
from ..suite import SUITE
from .autocast import active_dtype
from .costs import costs_of
from .graph import mark_nodes
from .recorder import ODDITIES
from .state import State, TorchCall
from .tags import CPU, Tag, tensors_in

HOT = 64  # calls from one line, before which it does not pay
_MOST_KNOWN, _MOST_TRIES = 20_000, 4
_TENSORS = (torch.Tensor, torch.nn.Parameter)
_VALUES = frozenset({int, float, bool, str, type(None), type(Ellipsis), torch.Size})
_ASKS_FOR_MORE = frozenset({"device", "dtype", "generator", "out", "pin_memory"})
_C = torch._C
CHECKED_IN_BACKWARD: dict[
    TorchCall, set[Any]
] = {}  # for each known call, the ops that went plainly
_Operand = Tuple[Any, Tag]


class _Unusual(Exception):
    """An argument that has more to it than its form."""


class _Made(NamedTuple):
    """How a result was tagged: by the place of the operand that gave each part, if any did."""

    device: str
    born: int | None
    typed: int | None


class _Known(NamedTuple):
    call: TorchCall
    results: tuple[_Made | None, ...]  # None for a view
    price: float


class Repeats:
    def __init__(self, state: State) -> None:
        self._state, self._costs = state, costs_of(state)
        self._counts: collections.Counter[Any] = collections.Counter()
        self._known: dict[Any, _Known] = {}
        self._tries: collections.Counter[int] = collections.Counter()  # by a key's hash
        self._is_off = not state.tags.sees_frees

        @around(torch.autograd.graph.saved_tensors_hooks, "__enter__")
        def entering(enter: Any, hooks: Any) -> Any:
            """A checkpoint must save the same tensors twice, and a mode changes which are."""
            self._is_off = True
            return enter(hooks)

    def run(
        self,
        func: Any,
        site: Site,
        args: Any,
        kwargs: dict[str, Any],
        watched: Callable[[], tuple[Any, TorchCall]],
    ) -> Any:
        """`watched` makes the call in full sight."""
        line = func, site
        count = self._counts[line] = self._counts[line] + 1
        if count < HOT or not self.is_at_ease() or not _ASKS_FOR_MORE.isdisjoint(kwargs):
            return watched()[0]
        operands: list[_Operand] = []
        try:
            given = self._form(args, operands), kwargs and self._form([*kwargs.items()], operands)
        except (_Unusual, RuntimeError):
            return watched()[0]
        running = self._state.modules.running
        key = (
            *(func, site, given[0], given[1] or None, id(running[-1]) if running else 0),
            *(threading.get_ident(), _C.is_grad_enabled(), _C._get_deterministic_algorithms()),
        )
        if known := self._known.get(key):
            try:
                with _C._DisableTorchDispatch():
                    result = func(*args, **kwargs)
            except Exception:  # which the device may word otherwise
                return watched()[0]
            self._note(known, operands, result)
            return result
        return self._learn(key, operands, watched) if operands else watched()[0]

    def is_at_ease(self) -> bool:
        """Whether nothing else has a say in what an op does."""
        state = self._state
        return not (
            self._is_off
            or state.shapes
            or SUITE.is_running
            or state.work.heeds_waits
            or state.work.thread.queues
            or state.thread.call
            or state.thread.standing_in
            or _C._len_torch_dispatch_stack() != 1
            or _C._are_functorch_transforms_active()
            or _C._get_tracing_state()
            or _C._current_graph_task_id() != -1
            or _C._is_any_autocast_enabled()
            or active_dtype(state.kind)
        )

    def _form(self, values: Any, operands: list[_Operand]) -> tuple[Any, ...]:
        form: list[Any] = []
        for value in values:
            kind = type(value)
            if kind in _TENSORS:
                tag = self._state.tags.of_storage(value.untyped_storage())
                if (
                    tag is None
                    or tag.on_use
                    or tag.undecided
                    or (tag.block and tag.block.upcast_in)
                ):
                    raise _Unusual
                operands.append((value, tag))
                form += value.dtype, value.shape, value.stride(), value.requires_grad, tag.device
            elif kind in _VALUES:
                form += kind, value
            elif kind is tuple or kind is list:
                form += kind, self._form(value, operands)
            elif kind is slice:
                form += kind, self._form((value.start, value.stop, value.step), operands)
            else:
                raise _Unusual
        return tuple(form)

    def _learn(
        self, key: Any, operands: list[_Operand], watched: Callable[[], tuple[Any, TorchCall]]
    ) -> Any:
        state, costs = self._state, self._costs
        before = ODDITIES.count, state.ledger.opened, costs.of_step if costs else 0
        result, call = watched()
        if len(self._tries) > _MOST_KNOWN:
            for table in (self._known, self._tries, CHECKED_IN_BACKWARD):
                table.clear()
        # A form that is met only once, as that of a moving slice is, would only take up room.
        tries = self._tries[hash(key)] = self._tries[hash(key)] + 1
        if not 1 < tries <= _MOST_TRIES or ODDITIES.count != before[0] or call.is_upcast:
            return result
        sources = [tag for _, tag in operands]
        tags = [state.tags.get(tensor) for tensor in tensors_in(result)]
        new = {id(tag): tag for tag in tags if tag not in sources}.values()
        is_plain = all(tag and not (tag.undecided or tag.holder or tag.from_numpy) for tag in new)
        # Anything else that it allocated would go uncounted.
        if is_plain and state.ledger.opened - before[1] == sum(bool(t and t.block) for t in new):
            made = (_made(tag, sources) if tag and tag not in sources else None for tag in tags)
            price = max(costs.of_step - before[2], 0) if costs else 0
            self._known[key] = _Known(call, tuple(made), price)
            CHECKED_IN_BACKWARD[call] = set()
        return result

    def _note(self, known: _Known, operands: list[_Operand], result: Any) -> None:
        state, call = self._state, known.call
        state.modules.progress += 1
        if call.device != CPU:
            state.use_device(call.site)
        if state.events.stage in ("forward", "eval"):
            for _, source in operands:
                source.used = True
        results = [result] if type(result) is torch.Tensor else tensors_in(result)
        for tensor, made in zip(results, known.results):
            storage = tensor.untyped_storage()
            if state.tags.of_storage(storage):
                continue
            made = made or _Made(call.device or CPU, 0, 0)
            tag = Tag(made.device, call.site if made.born is None else operands[made.born][1].born)
            tag.typed = call.typed if made.typed is None else operands[made.typed][1].typed
            state.tags.add_storage(storage, tag)
            if tag.block:
                tag.block.site = call.site
                state.roles.note_result(tag.block, tensor, [t.block for _, t in operands], False)
        if _C.is_grad_enabled():
            mark_nodes(results or [operands[0][0]], call)
        if self._costs:
            self._costs.add(known.price)
        if state.ledger.held > state.counters.least_limit:
            state.counters.check_room(results)


def _made(tag: Tag, sources: list[Tag]) -> _Made:
    born = next((at for at, source in enumerate(sources) if source.born is tag.born), None)
    typed = next((at for at, source in enumerate(sources) if source.typed is tag.typed), None)
    return _Made(tag.device, born, typed)
