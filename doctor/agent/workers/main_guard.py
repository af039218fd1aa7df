"""What a spawned child would run of the main module, which it imports under another name."""

from __future__ import annotations

import ast
import sys
from functools import lru_cache
from types import FrameType

_TELLS_PARENT_FROM_CHILD = ("__name__", "current_process", "parent_process")


def unguarded_line() -> tuple[str, int] | None:
    """The running top-level line of the main module, if a child would run it too."""
    frame: FrameType | None = sys._getframe()
    while frame and not (
        frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__"
    ):
        frame = frame.f_back
    module = _reimported_main()
    if frame is None or module is None:
        return None
    line = frame.f_lineno
    for guard in _guards(module):
        exits = "exit" in ast.dump(guard).lower() and "NotEq" in ast.dump(guard.test)
        leaves_early = exits and guard.lineno < line
        if leaves_early or guard.lineno <= line <= (guard.end_lineno or 0):
            return None
    return frame.f_code.co_filename, line


def defined_only_under_guard(name: str) -> int | None:
    """The line of a class or function that a child's copy of the main module would lack."""
    module = _reimported_main()
    if module is None:
        return None
    guarded = {
        id(node) for guard in _guards(module) for part in guard.body for node in ast.walk(part)
    }
    defined = (n for n in ast.walk(module) if isinstance(n, (ast.FunctionDef, ast.ClassDef)))
    places = [node for node in defined if node.name == name]
    return places[0].lineno if places and all(id(node) in guarded for node in places) else None


def _guards(module: ast.Module) -> list[ast.If]:
    tests = ((node, ast.dump(node.test)) for node in ast.walk(module) if isinstance(node, ast.If))
    return [node for node, test in tests if any(word in test for word in _TELLS_PARENT_FROM_CHILD)]


def _reimported_main() -> ast.Module | None:
    main = sys.modules["__main__"]
    # multiprocessing leaves a package's __main__.py alone.
    if getattr(getattr(main, "__spec__", None), "name", "").endswith("__main__"):
        return None
    path = getattr(main, "__file__", "")
    return None if path.endswith(".ipynb") else _parsed(path)  # as ipython names a notebook


@lru_cache(maxsize=None)
def _parsed(path: str) -> ast.Module | None:
    try:
        with open(path, "rb") as file:
            return ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):
        return None
