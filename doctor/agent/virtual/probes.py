"""Code that tries a thing to learn whether the device can do it, and so must see the error."""

from __future__ import annotations

import ast
import functools
import linecache

from ..protocol.base import Site
from ..shared import name_of

_MOST_STATEMENTS = 4
_NOT_IN_A_PROBE = (ast.For, ast.While, ast.FunctionDef, ast.ClassDef)
_TRAINING = {"backward", "step", "zero_grad"}
_EXITS = {"exit", "_exit", "quit", "abort"}


def raise_if_probing(site: Site, error: Exception) -> None:
    """Raises where the line is in a short `try` that catches this and goes on.

    Anywhere else the fault is repaired instead, so that one run shows every fault.
    """
    frame = site.innermost
    names = {kind.__name__ for kind in type(error).__mro__}
    for lines, caught in _probes_in(frame.file) if frame else ():
        if frame and frame.line in lines and caught & names:
            raise error


@functools.lru_cache(maxsize=None)
def _probes_in(file: str) -> list[tuple[range, set[str]]]:
    source = "".join(linecache.getlines(file))
    try:
        nodes = ast.walk(ast.parse(source)) if "except" in source else ()
    except (SyntaxError, ValueError):
        return []
    return [
        (range(node.lineno, node.handlers[0].lineno), _caught_by(node))
        for node in nodes
        if isinstance(node, ast.Try) and node.handlers and _is_probe(node)
    ]


def _is_probe(block: ast.Try) -> bool:
    tried = [part for statement in block.body for part in ast.walk(statement)]
    handling = [part for handler in block.handlers for part in ast.walk(handler)]
    is_short = sum(isinstance(part, ast.stmt) for part in tried) <= _MOST_STATEMENTS
    works = any(isinstance(part, _NOT_IN_A_PROBE) or name_of(part) in _TRAINING for part in tried)
    gives_up = any(isinstance(part, ast.Raise) or name_of(part) in _EXITS for part in handling)
    return is_short and not works and not gives_up


def _caught_by(block: ast.Try) -> set[str]:
    kinds = (handler.type or ast.Name("Exception") for handler in block.handlers)
    return {name_of(part) for kind in kinds for part in ast.walk(kind)}
