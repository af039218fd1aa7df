"""Imports one library, and says whose files were running if that fails."""

import importlib
import re
import traceback
from types import ModuleType

from .events import Events
from .protocol.probing import ImportFailed, TryImport
from .stops import summarise


def try_import(request: TryImport, events: Events) -> None:
    """Stops at the first that fails."""
    events.enter("import")
    try:
        for name in request.names:
            module, _, attribute = name.partition(":")
            loaded = importlib.import_module(module)
            if attribute in dir(loaded):
                getattr(loaded, attribute)
    except BaseException as error:
        events.emit(_describe(_first_cause(error)))


def _first_cause(error: BaseException) -> BaseException:
    """Lazy importers wrap the real error in one of their own."""
    seen = {id(error)}
    while error.__cause__ and id(error.__cause__) not in seen:
        error = error.__cause__
        seen.add(id(error))
    return error


def _describe(error: BaseException) -> ImportFailed:
    running = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    text = summarise(error)
    # A lazy module words its own refusal. From Python 3.10, the error knows what was asked.
    owner, name = getattr(error, "obj", None), getattr(error, "name", None)
    if isinstance(owner, ModuleType) and name and f"has no attribute '{name}'" not in text:
        text += f" (module '{owner.__name__}' has no attribute '{name}')"
    named = re.search(r"(?:from|[Mm]odule|module named) ['`]([\w.]+)['`]", text)
    modules = [name.partition(".")[0] for name in running]
    wanted, absent = named[1] if named else None, isinstance(error, ModuleNotFoundError)
    return ImportFailed(f"{type(error).__name__}: {text}", modules, wanted, absent)
