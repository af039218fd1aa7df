"""Gives the user's own files a view of a module, which answers as the target's system would.

Libraries keep the real modules: told of another system, they would load its binaries.
"""

from __future__ import annotations

import builtins
import dis
import importlib
import sys
from types import FrameType, ModuleType
from typing import Any, Callable, Dict

from .. import sites
from ..protocol.handlers import GOES_ON
from ..protocol.rehearsal import DeviceSpec
from ..virtual.probes import response_to, unheld
from ..virtual.refusals import error_of, is_told_the_system, refuse

# By module and name, what makes the answer of the module's own value.
Answers = Dict[str, Dict[str, Callable[[Any], Any]]]


def install(spec: DeviceSpec, answers: Answers) -> None:
    """Steps into the import statement."""
    load = builtins.__import__
    viewed = {*answers, *(name.rpartition(".")[0] for name in spec.absent)}
    tops = {name.partition(".")[0] for name in (*viewed, *spec.absent)}
    views: dict[tuple[str, bool], ModuleType] = {}

    def view_of(module: Any, is_told: bool) -> Any:
        name = getattr(module, "__name__", "")
        if name in viewed and (name, is_told) not in views:
            own = answers.get(name, {}) if is_told else {}
            views[name, is_told] = _view(spec, module, own, lambda inner: view_of(inner, is_told))
        return views.get((name, is_told), module)

    def load_for_user(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        given = name, globals, locals, fromlist, level  # handed on whole, so an error is not ours
        if level or name.partition(".")[0] not in tops:
            return load(*given)
        frame = sys._getframe(1)
        file = frame.f_code.co_filename
        is_users = _doing(frame) == "IMPORT_NAME" and sites.owner_of(file) == "user"
        module = load(*given)
        if not is_users or "*" in (fromlist or ()):
            return module
        # The project may have a module of that name.
        if name in spec.absent and sites.owner_of(getattr(module, "__file__", "")) != "user":
            _miss(spec, "absent-module", name)
        return view_of(module, is_told_the_system(file))

    builtins.__import__ = load_for_user


def _view(
    spec: DeviceSpec, real: Any, answers: dict[str, Any], view_of: Callable[[Any], Any]
) -> ModuleType:
    own = {name: getattr(real, name) for name in answers if hasattr(real, name)}

    class View(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name == "__reduce_ex__":
                return lambda _: (importlib.import_module, (real.__name__,))
            if (full := f"{real.__name__}.{name}") in spec.absent:
                doing = _doing(sys._getframe(1))
                if doing not in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):  # hasattr, say
                    raise error_of(spec, "absent-name", name)
                _miss(spec, "absent-import" if doing == "IMPORT_FROM" else "absent-name", full)
            value = getattr(real, name)
            if name in own and value is own[name]:  # and not a test's mock
                return answers[name](value)
            return view_of(value) if isinstance(value, ModuleType) else value

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(real, name, value)

        def __delattr__(self, name: str) -> None:
            delattr(real, name)

    return View(real.__name__)


def _miss(spec: DeviceSpec, row: str, name: str) -> None:
    """To try a name and fall back is how portable code is written, so that is no finding."""
    error = error_of(spec, row, name)
    if response_to(error)[0] in GOES_ON:
        raise unheld(error)
    refuse(spec, row, name)


def _doing(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]
