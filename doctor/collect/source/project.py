"""The files around a scanned one: which an import names, and which import it."""

import os
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import islice, takewhile
from pathlib import Path

from .files import files_under
from .parsed import Parsed, parse

Route = tuple[str, ...]  # a folder, and then the parts of a dotted name that starts in it
_MARKS_OF_A_ROOT = (".git", "pyproject.toml", "setup.py")
_INSTALLED = ("site-packages", "dist-packages")
_NEVER_ITS_OWN = {"torch", "numpy", *sys.stdlib_module_names}
_MOST_TREES, _MOST_FILES = 48, 10_000
_UNREADABLE = (SyntaxError, OSError, ValueError, LookupError, RecursionError, MemoryError)


def root_of(folder: str, named: Sequence[str]) -> str:
    """Of a folder's project. With no mark of one, it is the outermost of `named` that holds it."""
    above = [Path(folder), *Path(folder).parents]
    for each in above:
        is_marked = any(os.path.exists(each / mark) for mark in _MARKS_OF_A_ROOT)
        if is_marked or each.parent.name in _INSTALLED:
            return str(each)
    nearest = next((each for each in above if not _is_a_package(each)), above[-1])
    holders = [each for each in named if nearest.is_relative_to(each)]
    return min(holders, key=len, default=str(nearest))


def _is_a_package(folder: Path) -> bool:
    return os.path.exists(folder / "__init__.py")


def packages_of(file: str) -> list[Path]:
    """Those that hold it, the innermost first."""
    return list(takewhile(_is_a_package, Path(file).parents))


class Project:
    def __init__(self, root: str) -> None:
        self.root = root
        self.parse = lru_cache(_MOST_TREES)(parse)
        self.modules_on = cache(self._modules_on)
        self._base, self._candidates = cache(self._find_base), cache(self._find_candidates)
        self._imports: dict[str, set[str]] = {}

    def readable(self, file: str) -> Parsed | None:
        """A file that is only consulted. Its faults are told where it is scanned itself."""
        with suppress(*_UNREADABLE):
            return self.parse(file)
        return None

    def route(self, importer: Parsed, level: int, name: str) -> Route | None:
        """Where an import leads, if that is into the project. `level` counts its leading dots."""
        parts, folder = name.strip(".").split("."), os.path.dirname(importer.file)
        if level:
            return (os.path.normpath(os.path.join(folder, *[".."] * (level - 1))), *parts)
        base = self._base(folder, importer.survey.is_a_program, parts[0])
        return (base, *parts) if base else None

    def _find_base(self, folder: str, is_a_program: bool, top: str) -> str | None:
        if top in _NEVER_ITS_OWN:
            return None
        here, root = Path(folder), Path(self.root)
        above = takewhile(lambda each: each.is_relative_to(root), (here, *here.parents))
        bases = [here] if is_a_program else []
        bases += [each for each in above if not _is_a_package(each)]
        if root.parent.name not in _INSTALLED:
            bases += [root, root / "src"]
        if top == root.name:
            bases.append(root.parent)
        found = (b for b in bases if os.path.isfile(b / f"{top}.py") or _is_a_package(b / top))
        bare = (base for base in bases if os.path.isdir(base / top))
        base = next(found, None) or next(bare, None)
        return str(base) if base else None

    def _modules_on(self, route: Route) -> tuple[tuple[str, ...], Route]:
        """The files that a route passes through, and what is left of it after the last."""
        place, *parts = route
        own = os.path.join(place, "__init__.py")
        files, taken = [own] if os.path.isfile(own) else [], 0
        for count, part in enumerate(parts, 1):
            place = os.path.join(place, part)
            if os.path.isfile(file := os.path.join(place, "__init__.py")):
                files, taken = [*files, file], count
            elif os.path.isfile(file := f"{place}.py"):
                return (*files, file), tuple(parts[count:])
            elif not os.path.isdir(place):
                break
        return tuple(files), tuple(parts[taken:])

    def importers(self, file: str, most: int, walked: Collection[str]) -> set[str] | None:
        """The files that import it, directly or through others.

        None where there are more than `most` of them, besides those that are `walked`.
        """
        found, pending = {file}, [file]
        while pending:
            for other in self._candidates(imported := pending.pop()):
                if other not in found and imported in self.imported_by(other):
                    found.add(other)
                    pending.append(other)
                    if (most := most - (other not in walked)) < 0:
                        return None
        return found - {file}

    def _find_candidates(self, file: str) -> list[str]:
        """An import spells the name out, unless it is a relative one from inside the package."""
        path = Path(file)
        is_a_package = path.stem == "__init__"
        name = (path.parent.name if is_a_package else path.stem).encode()
        inside = f"{path.parent}{os.sep}" if is_a_package else file
        unread = (it for it, text in self._texts.items() if name in text or it.startswith(inside))
        return [*(other for other, imports in self._imports.items() if file in imports), *unread]

    def imported_by(self, file: str) -> set[str]:
        """The project's modules that a file names in an import."""
        if file not in self._imports:
            parsed = self.readable(file)
            routes = [self.route(parsed, *each) for each in parsed.survey.imports] if parsed else []
            self._imports[file] = {it for r in routes if r for it in self.modules_on(r)[0]}
        return self._imports[file]

    @cached_property
    def files(self) -> list[str]:
        """Its Python files and notebooks."""
        return list(islice(files_under(self.root), _MOST_FILES))

    @cached_property
    def _texts(self) -> dict[str, bytes]:
        texts = {}
        for file in (it for it in self.files if it not in self._imports and os.path.isfile(it)):
            with suppress(OSError), open(file, "rb") as opened:
                texts[file] = opened.read(2**24)
        return texts
