"""Lets a data set's own constructor load a generated sample, where its files are absent."""

from __future__ import annotations

import inspect
from types import SimpleNamespace as Asked
from typing import Any, Callable, Optional, Tuple

from ..adapter import Context
from ..hooks import around
from ..stops import summarise
from . import ABSENT, announce, decline
from .sample import Sample, stretch

# Given the arguments: its name, and what writes a sample and gives the real length.
Plan = Callable[[Asked], Optional[Tuple[str, Callable[[Sample], int]]]]


def stand_in_for(kind: Any, plan: Plan, context: Context) -> None:
    """For a class that is given a `root`. Its subclasses, methods and pickling stay as they are."""
    signature = inspect.signature(kind.__init__)

    @around(kind, "__init__")
    def construct(init: Any, /, *args: Any, **options: Any) -> None:
        try:
            call = signature.bind(*args, **options)
        except TypeError:
            return init(*args, **options)  # type: ignore[no-any-return]
        call.apply_defaults()
        if context.request.stand_ins and "download" in call.arguments:
            call.arguments["download"] = False
        try:
            init(*call.args, **call.kwargs)
        except ABSENT:
            planned = plan(Asked(**call.arguments))
            if planned and not context.request.stand_ins:
                announce(context, planned[0], "data")
            if not (planned and context.request.stand_ins):
                raise
        else:
            return None
        name, write = planned
        try:
            _load(init, call, write)
        except Exception as error:
            decline(context, name, f"making one met {type(error).__name__}: {summarise(error)}")
        else:
            return announce(context, name, "data")
        return init(*args, **options)  # type: ignore[no-any-return]


def _load(init: Any, call: inspect.BoundArguments, write: Callable[[Sample], int]) -> None:
    sample, dataset = Sample(), call.args[0]
    length = write(sample)
    call.arguments["root"] = sample.root
    init(*call.args, **call.kwargs)
    # A subclass's own __len__ may need what its constructor has yet to set.
    owner = next(k for k in type(dataset).__mro__ if _is_ours(k, init) and "__len__" in vars(k))
    stretch(dataset, vars(owner)["__len__"](dataset), length)


def _is_ours(kind: type, init: Any) -> bool:
    return bool(kind.__module__.partition(".")[0] == init.__module__.partition(".")[0])
