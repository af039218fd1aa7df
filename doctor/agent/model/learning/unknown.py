"""What a script gets in place of a value that it could not compute."""

from __future__ import annotations

import operator
from typing import Any, Callable, Iterator, Mapping

SIZE = 32  # divides into any usual number of heads, and is no file descriptor in use


class NotKnown(AttributeError):
    """Code needed more of an Unknown than a size."""


class Withheld(Exception):
    """In place of the result of a call that is kept for the rehearsal."""


class Unknown(int):
    """Whatever is read from it is unknown too. Where a number is wanted, it is a made-up size."""

    spreads = False  # only in the script: a model's own code must not run on pretence
    cause = ""

    def _derived(self, *_: Any, **__: Any) -> Unknown:
        if not Unknown.spreads:
            raise NotKnown(f"it uses a value that the script could not make ({Unknown.cause})")
        return Unknown(SIZE)

    __call__ = __getitem__ = __enter__ = __setitem__ = _derived

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("_"):  # a library asks whether it speaks some protocol
            raise AttributeError(name)
        return self._derived()

    def __iter__(self) -> Iterator[Unknown]:
        return iter([self._derived()])

    def __len__(self) -> int:
        return SIZE

    def __exit__(self, *_: Any) -> None:
        pass

    def __bool__(self) -> bool:
        if Unknown.spreads:  # either branch could be the wrong one
            raise NotKnown("it tests a value that could not be made")
        return int(self) != 0


def _arithmetic(operation: Callable[[Any, Any], Any], reflected: bool) -> Any:
    def apply(unknown: Unknown, other: Any) -> Any:
        operands = int(unknown), int(other) if isinstance(other, Unknown) else other
        result = operation(*(operands[::-1] if reflected else operands))
        return Unknown(result if type(result) is int else SIZE) if Unknown.spreads else result

    return apply


for _name in ("add", "sub", "mul", "floordiv", "truediv"):
    setattr(Unknown, f"__{_name}__", _arithmetic(getattr(operator, _name), False))
    setattr(Unknown, f"__r{_name}__", _arithmetic(getattr(operator, _name), True))


def holds_unknown(value: Any) -> bool:
    """Through lists, tuples and mappings."""
    if isinstance(value, (list, tuple, Mapping)):
        return any(map(holds_unknown, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, Unknown)
