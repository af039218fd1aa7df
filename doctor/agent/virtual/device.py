"""Switches the virtual device on, for the rest of this process."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

from ..events import Events
from ..modules import ModuleWatch
from . import parallel
from .devices import cuda, mps
from .dispatch_mode import DispatchMode
from .function_mode import FunctionMode
from .memory import watch
from .shims import accelerator, callbacks, compilers, holders, legacy, precision, sharing, storage
from .state import State


def attach(target: dict[str, Any], events: Events, modules: ModuleWatch) -> State:
    state = State(target, events, modules)
    for shim in (
        cuda,
        mps,
        accelerator,
        legacy,
        holders,
        storage,
        precision,
        compilers,
        sharing,
        parallel,
        watch,
    ):
        shim.install(state)
    if target.get("shapes_only"):
        from . import shapes

        shapes.install(state)
    function_mode = FunctionMode(state)

    dispatch_mode = DispatchMode(state)

    @contextlib.contextmanager
    def modes() -> Iterator[None]:
        with DispatchMode(state), function_mode:
            yield

    callbacks.install(modes, function_mode.resumed)
    # Some releases free a mode while popping it, unless something else holds it.
    state.modes = dispatch_mode.__enter__(), function_mode.__enter__()
    return state
