"""Runs eagerly what would be compiled, and says so."""

from __future__ import annotations

import functools
import importlib
import io
import os
import re
import zipfile
from typing import Any

import torch

from ... import sites
from ...hooks import around
from ...protocol.rehearsal import NotRehearsed
from ..state import State
from ..tags import CPU
from . import in_place_of

_MARK = "rehearsed TorchScript"
_UNPICKLABLE: dict[int, Any] = {}  # scripted modules that were saved, by id


def install(state: State) -> None:
    """A library's own compiled helpers are passed through without a word."""

    def pass_through(what: str, subject: Any) -> Any:
        if sites.owner_of(sites.caller()) == "user" or isinstance(subject, torch.nn.Module):
            state.events.once(NotRehearsed(f"{what}: the code ran eagerly."))
        return subject

    def compile_(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile_, **options)
        pass_through("torch.compile", model)
        is_off = options.get("disable") or os.environ.get("TORCHDYNAMO_DISABLE") == "1"
        if is_off or not isinstance(model, torch.nn.Module):
            return model
        # The same wrapper, with its _orig_mod and its keys, around code that is not traced.
        return importlib.import_module("torch._dynamo").disable(model)

    def compile_in_place(self: Any, *args: Any, **kwargs: Any) -> None:
        pass_through("torch.compile", self)

    def script(*args: Any, **kwargs: Any) -> Any:
        subject = (
            args[0] if args else next(kwargs[n] for n in ("obj", "func", "mod") if n in kwargs)
        )
        if isinstance(subject, torch.nn.Module) and not hasattr(subject, "save"):
            vars(subject)["save"] = functools.partial(_save, subject)
        return pass_through("TorchScript", subject)

    def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        return (true_fn if pred else false_fn)(*operands)

    def while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
        while cond_fn(*carried_inputs):
            carried_inputs = body_fn(*carried_inputs)
        return tuple(carried_inputs)

    scripting = ("script", "trace", "trace_module", "freeze", "optimize_for_inference")
    stand_ins: tuple[tuple[Any, str, Any], ...] = (
        (torch, "compile", compile_),
        (torch, "cond", cond),
        (torch, "while_loop", while_loop),
        (torch.nn.Module, "compile", compile_in_place),
        (torch.jit, "save", _save),
        *((torch.jit, name, script) for name in scripting),
    )
    for owner, name, stand_in in stand_ins:
        if name in vars(owner):
            setattr(owner, name, in_place_of(getattr(owner, name), stand_in))
    around(torch.jit, "load")(_load)


def _save(m: Any, f: Any, _extra_files: Any = None) -> None:
    """As a marked pickle, which only `_load` takes for TorchScript."""
    if isinstance(m, torch.jit.ScriptModule):  # one that was loaded
        torch.jit.save.__wrapped__(m, f, _extra_files)
        return
    pickled = io.BytesIO()
    try:
        torch.serialization.save(m, pickled)
    except Exception:  # a local class or a lambda, which TorchScript would have compiled
        _UNPICKLABLE[id(m)], pickled = m, io.BytesIO()
    torch.save((_MARK, id(m), pickled.getvalue(), _extra_files), f, pickle_protocol=4)


def _load(
    load: Any, f: Any, map_location: Any = None, _extra_files: Any = None, *args: Any, **kwargs: Any
) -> Any:
    if _MARK.encode() not in (head := _head_of(f)):
        saved_on = re.search(rb"cuda:\d+", head)
        module = load(f, CPU, _extra_files, *args, **kwargs)  # C++ would look for the real device
        return module.to(map_location or (saved_on[0].decode() if saved_on else CPU))
    _, key, pickled, files = torch.load(f, weights_only=False)
    for name in _extra_files or ():
        _extra_files[name] = files[name].encode() if isinstance(files[name], str) else files[name]
    if not pickled:
        return _UNPICKLABLE[key]
    return torch.load(io.BytesIO(pickled), map_location, weights_only=False)


def _head_of(f: Any) -> bytes:
    """The start of an archive's pickle, which holds our mark or its first tensor's device."""
    start = f.tell() if hasattr(f, "tell") else None
    try:
        with zipfile.ZipFile(f) as archive:
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as member:
                return member.read(2**16)
    except (OSError, zipfile.BadZipFile, StopIteration):  # torch says what is wrong with it
        return b""
    finally:
        if start is not None:
            f.seek(start)
