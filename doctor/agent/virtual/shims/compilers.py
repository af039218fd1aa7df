"""Runs eagerly what would be compiled, and says so."""

from typing import Any

import torch

from ... import sites
from ...protocol.rehearsal import NotRehearsed
from ..state import State


def install(state: State) -> None:
    """A library's own compiled helpers are passed through without a word."""

    def pass_through(what: str, subject: Any) -> Any:
        if sites.owner_of(sites.caller()) == "user" or isinstance(subject, torch.nn.Module):
            state.events.once(NotRehearsed(f"{what}: the code ran eagerly."))
        return (lambda function: function) if subject is None else subject

    def script(subject: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(subject, torch.nn.Module) and not hasattr(subject, "save"):
            vars(subject)["save"] = _save_placeholder
        return pass_through("TorchScript", subject)

    torch.compile = lambda subject=None, *_, **__: pass_through("torch.compile", subject)
    torch.nn.Module.compile = lambda subject=None, *_, **__: pass_through("torch.compile", subject)
    torch.jit.script = torch.jit.trace = script
    torch.jit.save = lambda module, *args, **kwargs: _save_placeholder(*args, **kwargs)


def _save_placeholder(f: Any, *args: Any, **kwargs: Any) -> None:
    torch.save({}, f)
