"""Better guesses at an input, read from the error that the last guess caused."""

from __future__ import annotations

import linecache
import math
import re
import traceback
from fractions import Fraction
from typing import Iterator

from .. import sites
from ..protocol.rehearsal import Spec

_USUAL_SIZES = (28, 32, 48, 64, 84, 96, 112, 128, 224, 256, 299, 384, 512, 1024)
_MOST_ELEMENTS = 2**23
_TOO_SMALL = re.compile(
    r"too small|can't be greater|should be less than|smaller than|bigger than|more than 1 "
    r"|at least|out of range|out of bounds|must be less|greater than 0|Invalid computed",
)
_TOO_LARGE = re.compile(r"index out of range|exceed|too long|longer than|block.size|max")


def size_conflict(error: BaseException, batch: int) -> tuple[int, int] | None:
    """A size that came from the input, and the one that the model wanted in its place."""
    text = str(error)
    if match := re.search(r"cannot be multiplied \(\d+x(\d+) and (\d+)x\d+\)", text):
        got, wanted = int(match[1]), int(match[2])
    elif match := re.search(r"shape '\[(.*)\]' is invalid for input of size (\d+)", text):
        sizes = [int(size) for size in match[1].split(",")]
        got, wanted = int(match[2]), math.prod(batch if size < 0 else size for size in sizes)
    elif match := re.search(r"tensor a \((\d+)\) must match the size of tensor b \((\d+)\)", text):
        got, wanted = int(match[1]), int(match[2])
    elif match := re.search(r"sum exactly to (\d+) .*split_sizes=\[([\d, ]+)\]", text):
        got, wanted = int(match[1]), sum(map(int, match[2].split(",")))
    else:
        return None
    return (got, wanted) if got and wanted else None


def corrected(spec: Spec, error: BaseException) -> Iterator[Spec]:
    """The likeliest first. An input that the user gave is never changed."""
    if spec.shape is None or spec.given:
        return
    for shape in dict.fromkeys(_shapes(spec.shape, error)):
        if shape != spec.shape and min(shape) > 0 and math.prod(shape) <= _MOST_ELEMENTS:
            yield spec._replace(shape=shape)


def _shapes(shape: tuple[int, ...], error: BaseException) -> Iterator[tuple[int, ...]]:
    if not shape:
        return
    text, groups = str(error), _groups(shape)
    conflict = size_conflict(error, shape[0])
    said = list(conflict or dict.fromkeys(map(int, re.findall(r"(?<![\w.])\d{1,7}\b", text))))
    # The message names one of our sizes, and most likely the right one beside it.
    for group in (*groups, (0,)):
        if shape[group[0]] in said:
            yield from (_with(shape, group, n) for n in said[::-1][:8] if n not in shape)
    if conflict:
        for group in groups:
            yield from _scaled(shape, group, Fraction(conflict[1], conflict[0]))
        return
    for group in groups:
        size = shape[group[0]]
        if _TOO_SMALL.search(text):
            yield from (_with(shape, group, size * 2), _with(shape, group, size * 8))
        if _TOO_LARGE.search(text):
            yield _with(shape, group, size // 4)
    if isinstance(error, (AssertionError, ValueError)):
        for size in _sizes_in_failing_line(error):
            yield from (_with(shape, group, size) for group in groups)
    if len(shape) == 4:
        yield from (_with(shape, (2, 3), size) for size in (224, 32, 256, 28))


def _groups(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The dimensions that change together: an image's sides first, and then each alone."""
    singles: list[tuple[int, ...]] = [(index,) for index in range(len(shape) - 1, 0, -1)]
    if len(shape) < 4:
        return singles
    spatial = tuple(range(2, len(shape)))
    cube = [spatial] if len(set(shape[2:])) == 1 else []
    return list(dict.fromkeys([*cube, spatial[-2:], *singles]))


def _scaled(
    shape: tuple[int, ...], group: tuple[int, ...], ratio: Fraction
) -> Iterator[tuple[int, ...]]:
    """Features grow about as the input does, so a few rounds of this close in on the size."""
    size = shape[group[0]]
    estimate = round(size * float(ratio) ** (1 / len(group)))
    usual = min(_USUAL_SIZES, key=lambda known: abs(known - estimate))
    if len(group) > 1 and abs(usual - estimate) < 0.15 * estimate:
        yield _with(shape, group, usual)
    step = 1 if ratio > 1 else -1
    yield _with(shape, group, estimate if estimate != size else size + step)
    yield _with(shape, group, estimate + step * max(1, estimate // 16))
    side = round(math.sqrt(ratio.denominator))
    if len(group) == 2 and side * side == ratio.denominator:  # no square image may fit
        area = ratio.numerator
        short = max(n for n in range(1, int(math.sqrt(area)) + 1) if area % n == 0)
        yield (*shape[:-2], size * short // side, size * (area // short) // side)


def _sizes_in_failing_line(error: BaseException) -> list[int]:
    """For `assert x.shape[-1] == self.width`, which says nothing itself."""
    places = traceback.walk_tb(error.__traceback__)
    own = [p for p in places if sites.owner_of(p[0].f_code.co_filename) in ("user", "library")]
    if not own:
        return []
    frame, line = own[-1]
    source = "".join(linecache.getline(frame.f_code.co_filename, n) for n in (line - 1, line))
    values = [int(digits) for digits in re.findall(r"(?<![\w\[-])\d+\b", source)]
    for name in re.findall(r"self\.(\w+)", source):
        value = getattr(frame.f_locals.get("self"), name, None)
        values += value if isinstance(value, (tuple, list)) else [value]  # type: ignore[list-item]
    return list(dict.fromkeys(value for value in values if type(value) is int))


def _with(shape: tuple[int, ...], group: tuple[int, ...], size: int) -> tuple[int, ...]:
    return tuple(size if index in group else old for index, old in enumerate(shape))
