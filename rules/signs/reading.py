"""The causes of one complaint, the likeliest first."""

import re
from dataclasses import dataclass, replace

from torchdoctor.facts import Finding
from torchdoctor.facts.log import Complaint

from . import (
    build,
    cuda,
    driver,
    extensions,
    imports,
    kernels,
    memory,
    mps,
    names,
    native,
    parallel,
    placement,
    versions,
    workers,
)
from .pairs import Support, pair_causes
from .sign import LogContext, Sign

_FAMILIES = (
    *(workers, placement, mps, build, memory, driver, cuda, extensions, native),
    *(kernels, parallel, versions, names, imports),
)
# These describe the machine, so one finding of theirs is the one. Others must name the packages.
_OF_THE_MACHINE = (
    *("torch-missing", "cuda-not-built", "numpy-abi"),
    *("cuda-arch-missing", "driver-too-old"),
)


@dataclass(frozen=True)
class Reading:
    complaint: Complaint
    causes: tuple[Finding, ...] = ()
    sign: Sign | None = None

    @property
    def is_loud(self) -> bool:
        return bool(self.sign and self.sign.loud)

    @property
    def is_fatal(self) -> bool:
        """Of what stands as the error. A loud sign's words are a warning's, even when bare."""
        return self.complaint.kind == "error" or not self.is_loud

    @property
    def is_sure(self) -> bool:
        return bool(self.causes) and self.causes[0].confidence != "suspected"


def read(case: LogContext) -> Reading:
    sign, causes = _by_sign(case)
    return Reading(case.complaint, _with_foreseen(_with_pairs(causes, case), case), sign)


def _with_pairs(causes: list[Finding], case: LogContext) -> list[Finding]:
    support, rows = pair_causes(case)
    if not (rows and causes):
        return causes or rows
    first, row = causes[0], rows[0]
    placed, sure = support > Support.WORDS, first.confidence != "suspected"
    if first.rule == row.rule and sure and not (placed and row.confidence != "suspected"):
        known = {fix.command for fix in first.fixes if fix.command}
        more = [fix for fix in row.fixes if fix.command not in known] * (len(rows) == 1)
        return [replace(first, fixes=(*first.fixes, *more)), *causes[1:]]
    # A fault of the model stays first, since the row only tells who wrote it.
    if first.rule in ("dtype-unsupported", "op-unsupported"):
        return [first, *rows]
    if first.rule == "torch-import-fails":  # reinstalling would not cure what the row knows
        first = replace(first, fixes=row.fixes)
    return [*rows, *[first] * (first.rule != row.rule)]


def _by_sign(case: LogContext) -> tuple[Sign | None, list[Finding]]:
    for family in _FAMILIES:
        for sign in family.SIGNS:
            found = case.says(sign.pattern)
            if found and (causes := list(sign.read(case, found))):
                return sign, causes
    return None, []


def _with_foreseen(causes: list[Finding], case: LogContext) -> tuple[Finding, ...]:
    """Where the machine's facts show one of the causes, its rule speaks, and the guesses go."""
    for cause in causes:
        if cause.evidence.get("source"):  # a row of the table, which is the rule's own word
            break
        if known := next((f for f in case.foreseen if _is_same(f, cause, case)), None):
            fixes = known.fixes or cause.fixes
            return (replace(known, severity="error", confidence="observed", fixes=fixes),)
    return tuple(causes)


def _is_same(known: Finding, cause: Finding, case: LogContext) -> bool:
    if known.rule != cause.rule or known.symptom_of:
        return False
    if known.rule == "mps-unavailable":  # elsewhere it says only that the machine is no Mac
        return case.environment.platform.is_mac
    if known.rule in _OF_THE_MACHINE:
        return True
    if known.rule == "cuda-library-mismatch":
        return bool(known.import_error and re.search(known.import_error, case.said, re.IGNORECASE))
    listed = {name.removesuffix("-windows") for name in known.packages}
    return bool(cause.packages) and set(cause.packages) <= listed
