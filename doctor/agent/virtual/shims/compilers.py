"""Runs eagerly what would be compiled, and says so."""

from __future__ import annotations

from typing import Any

import torch

from ... import sites
from ...protocol.rehearsal import NotRehearsed
from ..state import State


def install(state: State) -> None:
    def passing_through(what: str) -> Any:
        def pass_through(subject: Any = None, *args: Any, **kwargs: Any) -> Any:
            if sites.owner_of(sites.caller()) == "user" or isinstance(subject, torch.nn.Module):
                state.events.once(NotRehearsed(f"{what}: the code ran eagerly."))
            return (lambda function: function) if subject is None else subject

        return pass_through

    def script(subject: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(subject, torch.nn.Module) and not hasattr(subject, "save"):
            vars(subject)["save"] = _save_placeholder
        return passing_through("TorchScript")(subject)

    torch.compile = passing_through("torch.compile")
    torch.nn.Module.compile = passing_through("torch.compile")
    torch.jit.script = torch.jit.trace = script
    torch.jit.save = lambda module, *args, **kwargs: _save_placeholder(*args, **kwargs)


def _save_placeholder(f: Any, *args: Any, **kwargs: Any) -> None:
    torch.save({}, f)
