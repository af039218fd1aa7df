"""Errors that are the symptom of a row in the table of version pairs."""

import re
from dataclasses import replace
from enum import IntEnum

from packaging.specifiers import SpecifierSet

from torchdoctor.facts import Finding
from torchdoctor.knowledge.symptoms import pairs_showing, squeezed
from torchdoctor.knowledge.version_pairs import Pair
from torchdoctor.rules.shared.pairs import pair_finding
from torchdoctor.rules.shared.usage import judged_versions

from .sign import LogContext, doubted

_MOST = 3
# Words that any program can raise say nothing without the package's frame or version.
_COMMONPLACE = (
    r"unhashable|is not iterable|integer is required|NameError|No module named '\w+'|MPS"
    r"|libcudnn\.so"
)
_MISSING_NAME = r"import name|No module|module '|was removed"
_PASS_ERRORS_ON = ("transformers", "diffusers", "trl", "numpy", "torch")


class Support(IntEnum):
    NONE = 0
    WORDS = 1  # the message alone
    FRAMES = 2  # the package is in the traceback
    VERSIONS = 3


def showing(case: LogContext) -> list[Pair]:
    code = " ".join(f"{call.function} {call.code}" for call in case.complaint.calls)
    return pairs_showing(case.said, code)


def pair_causes(case: LogContext) -> tuple[Support, list[Finding]]:
    """The rows with the best support, the one whose package is deepest in the traceback first."""
    rated = [(_support(pair, case), pair) for pair in showing(case)]
    best = max((support for support, _ in rated), default=Support.NONE)
    depth = {name: at for at, name in enumerate(case.packages)}
    chosen = [pair for support, pair in rated if best and support == best]
    chosen.sort(key=lambda pair: depth.get(pair.package, len(depth)))
    findings: list[Finding] = []
    for pair in chosen[:_MOST]:
        versions = judged_versions(case.environment, case.target)
        found = pair_finding(pair, versions, case.environment, case.target)
        message = found.message.partition(f": {pair.symptom.rstrip('.')}")[0] + "."
        found = replace(found, message=message, severity="error", confidence="derived")
        sure = pair.verified and not findings and (best > Support.WORDS or len(chosen) == 1)
        findings.append(found if sure else doubted(found))
    return best, findings


def _support(pair: Pair, case: LogContext) -> Support:
    versions, calls = judged_versions(case.environment, case.target), case.complaint.calls
    system = case.environment.platform.system
    if (system and pair.system not in (None, system)) or any(
        name in versions and not SpecifierSet(allowed).contains(versions[name], prereleases=True)
        for name, allowed in pair.when.items()
    ):
        return Support.NONE
    commonplace = re.search(_COMMONPLACE, pair.symptom)
    own_line = bool(calls and calls[-1].user)
    by_name = re.search(_MISSING_NAME, pair.symptom)
    # A missing name is the fault of the line that wants it, and not of that line's callers.
    innermost = next(iter(case.packages), pair.package)
    another_wants_it = by_name and (own_line or innermost not in (*pair.when, *_PASS_ERRORS_ON))
    if pair.matches(versions) and not (own_line and commonplace and "MPS" not in pair.symptom):
        return Support.VERSIONS
    named = pair.package != "torch" and squeezed(pair.package) in squeezed(case.said)
    if (named and not commonplace) or (
        pair.package in case.packages and not (own_line or another_wants_it)
    ):
        return Support.FRAMES
    checked_out = case.ran(rf"(?i)[/\\]{pair.package.replace('-', '.')}[/\\]")
    if (
        commonplace
        or (own_line and "has no attribute" in pair.symptom)
        or (by_name and calls and not checked_out)
    ):
        return Support.NONE
    return Support.WORDS
