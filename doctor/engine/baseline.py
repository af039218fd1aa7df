"""The findings that a project already has. They are known by their code, as lines move."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import msgspec

from ..base.errors import UsageError
from ..base.source_lines import source_line
from ..base.text_file import read_text, unwrapped
from ..facts import Finding, Report

DEFAULT_NAME = "torchdoctor-baseline.json"
_FORMAT = 1


class Entry(msgspec.Struct, frozen=True, order=True):
    found_by: str  # scan, or the command, so that writing one's findings keeps the others'
    target: str
    rule: str
    severity: str
    file: str  # from the baseline's folder
    subject: str  # the line of code, or the packages

    def __post_init__(self) -> None:
        for name in ("file", "subject"):  # macOS can store an accent apart from its letter
            msgspec.structs.force_setattr(self, name, normalize("NFC", getattr(self, name)))


class _Header(msgspec.Struct):
    torchdoctor_baseline: int  # the format


class _Document(_Header):
    findings: tuple[Entry, ...]


@dataclass(frozen=True)
class Baseline:
    path: Path
    found_by: str
    entries: tuple[Entry, ...] = ()

    def entry(self, target: str, finding: Finding) -> Entry:
        place = finding.location
        file = self._relative(place.file) if place else ""
        subject = " ".join(source_line(place).split() if place else finding.packages)
        return Entry(self.found_by, target, finding.rule, finding.severity, file, subject)

    def renewed(self, report: Report, scanned: Sequence[str]) -> "Baseline":
        """With the report's findings in place of those that the same check found before."""
        targets = {part.target.name for part in report.targets}
        roots = [Path(normalize("NFC", self._relative(path))) for path in scanned]

        def was_checked(entry: Entry) -> bool:
            in_reach = self.found_by != "scan" or any(map(Path(entry.file).is_relative_to, roots))
            return entry.found_by == self.found_by and entry.target in targets and in_reach

        found = [
            self.entry(part.target.name, finding)
            for part in report.targets
            for finding in part.findings
            if finding.severity != "note"
        ]
        again = set(found)  # a scan also finds lines of the files that it only consults
        kept = [entry for entry in self.entries if not (was_checked(entry) or entry in again)]
        return replace(self, entries=tuple(sorted(kept + found)))

    def text(self) -> str:
        return json.dumps(msgspec.to_builtins(_Document(_FORMAT, self.entries)), indent=2) + "\n"

    def _relative(self, file: str) -> str:
        try:
            relative = os.path.relpath(Path(file).resolve(), self.path.resolve().parent)
        except ValueError:  # on another drive
            return file
        return Path(relative).as_posix()


def read_baseline(name: str, found_by: str, may_be_new: bool) -> Baseline:
    """`may_be_new` lets the file be missing, for a run that will write it."""
    if not os.path.exists(name):
        if may_be_new:
            return Baseline(Path(name), found_by)
        raise UsageError(f"--baseline: there is no '{name}'. Make it with --write-baseline.")
    try:
        document = json.loads(unwrapped(read_text("--baseline", name, errors="strict")))
        if msgspec.convert(document, _Header).torchdoctor_baseline > _FORMAT:
            raise UsageError(f"--baseline: '{name}' is of a newer torchdoctor. Upgrade this one.")
        return Baseline(Path(name), found_by, msgspec.convert(document, _Document).findings)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"--baseline: '{name}' is not a baseline: {error}.") from error
