"""The findings that a project already has. They are known by their code, as lines move."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import UsageError
from ..base.source_lines import source_line
from ..base.text_file import read_text, unwrapped
from ..facts import Finding, Report

DEFAULT_NAME = "torchdoctor-baseline.json"
_FORMAT_KEY, _FORMAT = "torchdoctor_baseline", 1


class Entry(NamedTuple):
    found_by: str  # scan, or the command, so that writing one's findings keeps the others'
    target: str
    rule: str
    severity: str
    file: str  # from the baseline's folder
    subject: str  # the line of code, or the packages


@dataclass(frozen=True)
class Baseline:
    path: Path
    found_by: str
    entries: tuple[Entry, ...] = ()

    def counts(self) -> Counter[Entry]:
        return Counter(self.entries)

    def entry(self, target: str, finding: Finding) -> Entry:
        place = finding.location
        file = self._relative(place.file) if place else ""
        subject = " ".join(source_line(place).split() if place else finding.packages)
        return Entry(self.found_by, target, finding.rule, finding.severity, file, subject)

    def renewed(self, report: Report, scanned: Sequence[str]) -> "Baseline":
        """With the report's findings in place of those that the same check found before."""
        targets = {part.target.name for part in report.targets}
        roots = [Path(self._relative(path)) for path in scanned]

        def was_checked(entry: Entry) -> bool:
            in_reach = self.found_by != "scan" or any(map(Path(entry.file).is_relative_to, roots))
            return entry.found_by == self.found_by and entry.target in targets and in_reach

        kept = [entry for entry in self.entries if not was_checked(entry)]
        found = [
            self.entry(part.target.name, finding)
            for part in report.targets
            for finding in part.findings
            if finding.severity != "note"
        ]
        return replace(self, entries=tuple(sorted(kept + found)))

    def text(self) -> str:
        rows = [entry._asdict() for entry in self.entries]
        return json.dumps({_FORMAT_KEY: _FORMAT, "findings": rows}, indent=2) + "\n"

    def _relative(self, file: str) -> str:
        try:
            return Path(
                os.path.relpath(Path(file).resolve(), self.path.resolve().parent)
            ).as_posix()
        except ValueError:  # on another drive
            return file


def read_baseline(name: str, found_by: str, may_be_new: bool) -> Baseline:
    if not os.path.exists(name):
        if may_be_new:
            return Baseline(Path(name), found_by)
        raise UsageError(f"--baseline: there is no '{name}'. Make it with --write-baseline.")
    try:
        document = json.loads(unwrapped(read_text("--baseline", name, errors="strict")))
        if type(document[_FORMAT_KEY]) is not int:
            raise TypeError(f"{_FORMAT_KEY} is no format number")
        if document[_FORMAT_KEY] > _FORMAT:
            raise UsageError(f"--baseline: '{name}' is of a newer torchdoctor. Upgrade this one.")
        rows = [[row[field] for field in Entry._fields] for row in document["findings"]]
        if not all(isinstance(value, str) for row in rows for value in row):
            raise TypeError("a field is not text")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"--baseline: '{name}' is not a baseline: {cause}.") from error
    return Baseline(Path(name), found_by, tuple(Entry(*row) for row in rows))
