"""Finds the files to scan."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from ...base.errors import UsageError

_SUFFIXES = (".py", ".pyw", ".ipynb")
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")
_MOST_FOLDERS, _MANY = 5000, 100


@dataclass
class Found:
    files: list[str] = field(default_factory=list)
    unlisted: dict[str, str] = field(default_factory=dict)  # folders, and why
    links: list[str] = field(default_factory=list)  # to folders, which are not followed
    excluded: int = 0
    patterns: list[str] = field(default_factory=list)

    def excludes(self, path: str) -> bool:
        return any(fnmatch(path.replace(os.sep, "/"), pattern) for pattern in self.patterns)


def find_files(paths: Sequence[str], exclude: Sequence[str] = ()) -> Found:
    """Each once, in order. A file that is named outright counts whatever its suffix."""
    for path in paths:
        if not os.path.lexists(path):
            raise UsageError(f"Cannot scan '{path}': there is no such file or folder.")
    found, seen = Found(), set()
    found.patterns = [variant for pattern in exclude for variant in _variants(pattern)]
    for path in map(os.path.abspath, paths):
        for file in _files_under(path, found):
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                found.files.append(file)
    return found


def _variants(pattern: str) -> Iterator[str]:
    """A pattern also matches what is under a folder that it matches."""
    whole, here = Path(os.path.abspath(pattern)).as_posix(), Path.cwd()
    # The names of the folders above the working directory are not patterns.
    base = next((f.as_posix() for f in (here, *here.parents) if whole.startswith(f.as_posix())), "")
    whole = glob.escape(base) + whole[len(base) :]
    for variant in {whole, whole.replace("**/", "")}:
        yield variant
        yield f"{variant}/*"


def files_under(folder: str) -> Iterator[str]:
    """A project's source, without searching its data sets."""
    for place, folders, names in islice(os.walk(folder), _MOST_FOLDERS):
        files = [os.path.join(place, name) for name in sorted(filter(_is_source, names))]
        is_data = not files and len(folders) + len(names) > _MANY
        inside = () if is_data else sorted(folders)
        folders[:] = (name for name in inside if _holds_source(os.path.join(place, name)))
        yield from files


def _files_under(top: str, found: Found) -> Iterator[str]:
    def is_wanted(path: str) -> bool:
        is_excluded = found.excludes(path)
        found.excluded += is_excluded
        return not is_excluded

    def unlisted(error: OSError) -> None:
        found.unlisted[error.filename] = error.strerror or "it cannot be listed"

    if not is_wanted(top):
        return
    if not os.path.isdir(top):
        yield top
        return
    for folder, folders, names in os.walk(top, onerror=unlisted):
        inside = filter(_holds_source, (os.path.join(folder, name) for name in sorted(folders)))
        kept = list(filter(is_wanted, inside))
        found.links += filter(os.path.islink, kept)
        folders[:] = map(os.path.basename, kept)
        files = sorted(filter(_is_source, names))
        yield from filter(is_wanted, (os.path.join(folder, name) for name in files))


def _is_source(name: str) -> bool:
    return name.endswith(_SUFFIXES) and name[0] != "."


def _holds_source(folder: str) -> bool:
    name = os.path.basename(folder)
    marks = (os.path.join(folder, mark) for mark in _MARKS_OF_AN_ENVIRONMENT)
    return name[0] != "." and name not in _NOT_SOURCE and not any(map(os.path.exists, marks))
