"""Tries inputs until the model takes them, following the guesses that got furthest."""

from __future__ import annotations

import heapq
import itertools
import math
import re
import time
import traceback
from typing import Any, Callable, Iterator, NamedTuple, Tuple

from .. import sites
from ..modules import ModuleWatch
from ..protocol.rehearsal import FLOAT, Spec
from ..stops import NeedsFlag, summarise
from .corrections import corrected, size_conflict
from .guesses import guesses
from .signature import omitted_inputs

Inputs = Tuple[Spec, ...]
_MOST_TRIALS, _LIKELY_SEEDS = 600, 6
_WANTS_INTEGERS = re.compile(r"Long|int64|indices|integer")


class _Score(NamedTuple):
    progress: int
    nearness: float


def find_inputs(
    model: Any,
    names: list[str],
    given: dict[str, Spec],
    attempt: Callable[[Inputs], Any],
    watch: ModuleWatch,
    seconds: float,
) -> tuple[Inputs, Any]:
    """The inputs that worked, and the model's output for them."""
    order, deadline = itertools.count(), time.monotonic() + seconds
    nothing = _Score(-1, 0.0)
    # The likeliest seeds go first. A guess from one that was no improvement waits behind all.
    queue = [
        (-1 if rank < _LIKELY_SEEDS else 0, 0, next(order), seed, nothing)
        for rank, seed in enumerate(_seeds(model, names, given))
    ]
    tried: set[Inputs] = set()
    best: tuple[_Score, Inputs, Exception] | None = None
    while queue and len(tried) < _MOST_TRIALS and (not tried or time.monotonic() < deadline):
        stale, _, _, inputs, parent = heapq.heappop(queue)
        if inputs in tried:
            continue
        tried.add(inputs)
        start = watch.progress
        try:
            return inputs, attempt(inputs)
        except Exception as error:
            conflict = size_conflict(error, (inputs[0].shape or (1,))[0]) if inputs else None
            nearness = -abs(math.log(conflict[0] / conflict[1])) if conflict else -math.inf
            score = _Score(watch.progress - start, nearness)
            if best is None or score > best[0]:
                best = score, inputs, error
            stale = 0 if score > parent else stale + 1
            for child in _next_guesses(model, inputs, error):
                entry = (stale, -score.progress, next(order), child, max(score, parent))
                heapq.heappush(queue, entry)
            traceback.clear_frames(error.__traceback__)  # they hold this attempt's activations
    assert best
    raise _explained(model, *best[1:])


def _seeds(model: Any, names: list[str], given: dict[str, Spec]) -> Iterator[Inputs]:
    if not names:
        yield ()
        return
    for first in [given[names[0]]] if names[0] in given else guesses(model, names[0], None):
        yield (first, *(given.get(name) or guesses(model, name, first)[0] for name in names[1:]))


def _next_guesses(model: Any, inputs: Inputs, error: Exception) -> Iterator[Inputs]:
    def with_spec(index: int, spec: Spec) -> Inputs:
        return (*inputs[:index], spec, *inputs[index + 1 :])

    others = [
        [with_spec(index, other) for other in guesses(model, spec.name, inputs[0])]
        for index, spec in enumerate(inputs[1:], 1)
        if not spec.given
    ]
    yield from (guess for row in others for guess in row[:_LIKELY_SEEDS])
    for index, spec in enumerate(inputs):
        if spec.given and spec.dtype == FLOAT and _WANTS_INTEGERS.search(str(error)):
            yield with_spec(index, spec._replace(dtype="int64"))
        for better in corrected(spec, error):
            if index == 0:
                yield (better, *(_follow(other, spec, better) for other in inputs[1:]))
            yield with_spec(index, better)
    yield from (guess for row in others for guess in row[_LIKELY_SEEDS:])
    if inputs and not all(spec.given for spec in inputs):
        for name in omitted_inputs(model, [spec.name for spec in inputs]):
            if len(name) > 2 and re.search(rf"\b{name}\b", str(error)):  # "You have to specify..."
                yield (*inputs, guesses(model, name, inputs[0])[0])


def _follow(spec: Spec, old: Spec, new: Spec) -> Spec:
    """A mask or a target keeps the sizes that it shared with the first input."""
    if spec.given or not spec.shape:
        return spec
    changed = dict(zip(old.shape or (), new.shape or ()))
    return spec._replace(shape=tuple(changed.get(size, size) for size in spec.shape))


def _explained(model: Any, inputs: Inputs, error: Exception) -> Exception:
    unknown = [spec for spec in inputs if not spec.given and spec.shape is not None]
    if not unknown:
        return error
    flags = " ".join("--input " + f"{spec.name}=SHAPE".replace("*0=", "") for spec in unknown)
    return NeedsFlag(
        f"The inputs of {type(model).__name__} could not be worked out. Pass {flags}, with shapes "
        f"such as 2x3x224x224 or 2x16:int64. The closest attempt, {' '.join(map(str, inputs))}, "
        f"gave {type(error).__name__}: {summarise(error)}",
        sites.of_exception(error),
    )
