"""Finds the `try` blocks around a line: code with its own fallback is not at fault."""

import ast
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

_EXITS = {"exit", "_exit", "quit", "abort", "fatal"}
_TELLS = re.compile(r"print|log|exception|error|warn|info|critical|write|format|str$|repr")
_TRAINING = {"zero_grad", "step"}


def caught_at(file: str, line: int, served: Mapping[str, bytes]) -> tuple[str, ...]:
    """The exceptions that are handled there. `served` stands in for files, by real path."""
    source = served.get(str(Path(file).resolve())) if served else None
    return tuple(name for lines, names in _blocks(file, source) if line in lines for name in names)


@cache
def _blocks(file: str, served: bytes | None) -> list[tuple[range, list[str]]]:
    try:
        source = served or Path(file).read_bytes()
        tree = ast.parse(source) if b"except" in source else None
    except (OSError, SyntaxError, ValueError):
        return []
    return [
        (range(node.lineno, node.handlers[0].lineno), _handled(node))
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Try) and node.handlers and not _defines_code(node)
    ]


def _handled(block: ast.Try) -> list[str]:
    names = []
    for handler in block.handlers:
        loses_the_step = _calls(block.body) & _TRAINING and _only_tells(handler)
        if not (loses_the_step or _gives_up(handler)):
            kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            names += [ast.unparse(kind) if kind else "BaseException" for kind in kinds]
    return names


def _gives_up(handler: ast.ExceptHandler) -> bool:
    """One that raises only for some messages, as for all but a lack of memory, raises for ours."""
    parts = list(ast.walk(handler))
    returned = (part.value for part in parts if isinstance(part, ast.Return))
    statuses = (v.value for v in returned if isinstance(v, ast.Constant) and type(v.value) is int)
    raises = any(isinstance(part, ast.Raise) for part in parts)
    return raises or any(statuses) or bool(_calls(handler.body) & _EXITS)


def _only_tells(handler: ast.ExceptHandler) -> bool:
    assigns = any(isinstance(statement, ast.Assign) for statement in handler.body)
    return not assigns and all(map(_TELLS.match, _calls(handler.body)))


def _calls(statements: list[ast.stmt]) -> set[str]:
    parts = (part for statement in statements for part in ast.walk(statement))
    called = (part.func for part in parts if isinstance(part, ast.Call))
    return {getattr(function, "attr", None) or getattr(function, "id", "") for function in called}


def _defines_code(block: ast.Try) -> bool:
    """A function defined inside a `try` does not run inside it."""
    return any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in block.body)
