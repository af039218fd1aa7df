"""A file for each kind of virtual device, named for the kind, with an `install(state)`."""

import importlib.util

from ..state import State
from . import generic, streams
from .driver import Driver


def install(state: State) -> None:
    """Every kind is installed: those that are not the target must answer that they are absent."""
    streams.pass_for_torchs_own()
    for kind in state.spec.accelerators:
        if importlib.util.find_spec(f"{__name__}.{kind}"):
            importlib.import_module(f"{__name__}.{kind}").install(state)
        else:
            generic.install(Driver(state, kind))
    generic.install_accelerator(state)
