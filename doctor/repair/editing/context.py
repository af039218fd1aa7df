"""A finding's lines, as statements in the files that are the user's to change."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import libcst as cst

from ...facts import Finding
from .source import Source

N = TypeVar("N", bound=cst.CSTNode)
# Installed code, and code that a hub has downloaded.
_NOT_THE_USERS = re.compile(r"[/\\]((site|dist)-packages|\.cache|[Ll]ib[/\\]python[\d.]+)[/\\]")


class Sources:
    """Each file is read once, so that what is proved and what is replaced are the same text."""

    def __init__(self) -> None:
        self._read: dict[str, Source | None] = {}

    def get(self, file: str) -> Source | None:
        real = Path(file).resolve()
        if str(real) not in self._read:
            is_own = real.suffix in (".py", ".pyw") and not any(
                _NOT_THE_USERS.search(name) for name in (file, str(real))
            )
            try:
                self._read[str(real)] = Source(str(real), real.read_bytes()) if is_own else None
            except (OSError, ValueError):
                self._read[str(real)] = None
        return self._read[str(real)]

    def __getitem__(self, file: str) -> Source:
        source = self.get(file)
        assert source, "only a file that was read has edits"
        return source


class Spot(NamedTuple):
    source: Source
    statement: cst.CSTNode
    note: str  # of a related line; empty for the location

    def find(self, kind: type[N]) -> list[N]:
        return list(self.source.walk(self.statement, kind))


class PatchContext:
    def __init__(self, finding: Finding, sources: Sources) -> None:
        self.finding, self.evidence, self._sources = finding, finding.evidence, sources

    def spots(self, *notes: str) -> Iterator[Spot]:
        """All of them, or those whose note starts with one of these. "" is the location."""
        place = self.finding.location
        lines = [(place.file, place.line, "")] if place else []
        for file, line, note in lines + [(r.file, r.line, r.note) for r in self.finding.related]:
            wanted = not notes or any(note.startswith(n) if n else not note for n in notes)
            source = self._sources.get(file) if wanted else None
            if source and (statement := source.statement_at(line)):
                yield Spot(source, statement, note)
