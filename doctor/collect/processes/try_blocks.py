"""Finds the `try` blocks around a line: code with its own fallback is not at fault."""

import ast
from collections.abc import Mapping
from functools import cache
from pathlib import Path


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
        if not isinstance(handler.body[-1], ast.Raise):
            kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
            names += [ast.unparse(kind) if kind else "BaseException" for kind in kinds]
    return names


def _defines_code(block: ast.Try) -> bool:
    """A function defined inside a `try` does not run inside it."""
    return any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in block.body)
