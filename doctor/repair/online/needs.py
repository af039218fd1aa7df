"""What a failed import wanted of the other package."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ...facts import Package
from .names import Contents, parse

_MESSAGES = (
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"(?<!initialized )module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"No module named '(?P<module>[\w.]+)'",
)


class Need(NamedTuple):
    module: str
    name: str | None = None

    def __str__(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


def need_in(error: str) -> Need | None:
    """The module or name that this error says is missing."""
    found = next(filter(None, (re.search(message, error) for message in _MESSAGES)), None)
    return Need(**found.groupdict()) if found else None


def fellows_of(need: Need, importer: Package, path: Iterable[str]) -> set[Need]:
    """Python stops at the first name that is missing. The file that asked for it asks for more."""
    top, word = need.module.partition(".")[0], (need.name or need.module).encode()
    fellows: set[Need] = set()
    for file in _files(importer, path).values():
        if file.suffix == ".py" and word in (source := file.read_bytes()):
            asked = set(_imported(parse(source)))
            if need in asked or any(need == Need(other.module) for other in asked):
                fellows |= {other for other in asked if other.module.partition(".")[0] == top}
    return fellows - {need}


def installed_contents(package: Package, path: Iterable[str]) -> Contents:
    """The package's files on this sys.path."""
    files = _files(package, path)
    return Contents(files, lambda name: files[name].read_bytes())


def _imported(tree: ast.Module | None) -> Iterator[Need]:
    for node in tree.body if tree else ():
        if isinstance(node, ast.Import):
            yield from (Need(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield from (Need(node.module, a.name if a.name != "*" else None) for a in node.names)


def _files(package: Package, path: Iterable[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for folder in map(Path, path):
        for module in package.modules:
            for file in (folder / f"{module}.py", *(folder / module).rglob("*.*")):
                if file.suffix in (".py", ".pyi", ".so", ".pyd") and file.is_file():
                    files.setdefault(file.relative_to(folder).as_posix(), file)
    return files
