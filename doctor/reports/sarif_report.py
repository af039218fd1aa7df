"""SARIF 2.1.0, within the subset that GitHub code scanning reads."""

import hashlib
import json
import re
from collections import Counter
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any
from urllib.parse import quote

from ..base.source_lines import source_line
from ..base.version import __version__
from ..facts import Location, Related, Report, Rule
from .merged import Fault, faults, gaps, messages
from .repository import Repository
from .rule_page import kinds_of, rule_page
from .wording import advice, overview, publishable

_STANDARD = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os"
_SCHEMA = f"{_STANDARD}/schemas/sarif-schema-2.1.0.json"
_ROOT = "%SRCROOT%"
# From GitHub's "SARIF support for code scanning". It refuses a file with more results.
_MOST_RESULTS, _LONGEST_DESCRIPTION = 25_000, 1024
# GitHub reads only primaryLocationLineHash, but its upload action adds that, and warns of ours.
_FINGERPRINT = "torchdoctor/v1"

Json = dict[str, Any]


def render(report: Report) -> str:
    """One run, in which a fault of several targets is one result."""
    found, repository = faults(report), Repository()
    loaded = {rule.id: rule for rule in report.rules}
    ids = list(dict.fromkeys([*loaded, *(fault.worst.rule for fault in found)]))
    seen: Counter[str] = Counter()
    results = [
        {"ruleIndex": ids.index(fault.worst.rule), **_result(fault, report, repository, seen)}
        for fault in found[:_MOST_RESULTS]
    ]
    rules = [_descriptor(name, loaded.get(name)) for name in ids]
    verdicts = {part.target.name: part.verdict for part in report.targets}
    run = {
        "tool": {"driver": {"name": "torchdoctor", "version": __version__, "rules": rules}},
        "invocations": [_invocation(report, left_out=len(found) - len(results))],
        "originalUriBaseIds": {_ROOT: {"description": {"text": "The root of the repository."}}},
        "results": results,
        "properties": {"verdict": report.verdict, "targets": verdicts},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _descriptor(name: str, rule: Rule | None) -> Json:
    if rule is None:
        summary = why = cure = f"torchdoctor reported {name}. Its message says why."
    else:
        summary, why = rule.summary or name, rule.why or rule.summary or name
        cure = f"{why}\n\nBefore:\n{rule.before}\n\nAfter:\n{rule.after}"
    return {
        "id": name,
        "name": "".join(word.capitalize() for word in name.split("-")),
        "shortDescription": {"text": summary[:_LONGEST_DESCRIPTION]},
        "fullDescription": {"text": why[:_LONGEST_DESCRIPTION]},
        "help": {"text": cure, **({"markdown": rule_page(rule)} if rule else {})},
        "properties": {"tags": ["correctness", *dict.fromkeys(kinds_of(rule) if rule else ())]},
    }


def _result(fault: Fault, report: Report, repository: Repository, seen: Counter[str]) -> Json:
    finding, related = fault.worst, fault.related
    place = repository.line_for(finding) or finding.location
    if finding.location and place != finding.location:
        related.insert(0, Related(finding.location.file, finding.location.line, "its cause"))
    # Neither line numbers nor versions count, so that edits and upgrades keep an alert's identity.
    identity = list(finding.packages) or [re.sub(r"\d+", "", publishable(finding.message))]
    if place:
        identity = [repository.shown(place.file), " ".join(source_line(place).split())]
    digest = hashlib.sha256(json.dumps([finding.rule, *identity]).encode()).hexdigest()[:32]
    seen[digest] += 1
    # GitHub shows a related location only where the message links to it.
    links = (
        f"See [{_escaped(repository.where(line))}]({number}): {_escaped(line.note)}"
        for number, line in enumerate(related, 1)
    )
    lines = [*map(_escaped, messages(fault, report)), *links, *map(_escaped, advice(fault.fixes))]
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": "\n".join(lines) or _escaped(finding.rule)},
        "locations": [_location(place or repository.stand_in(finding, report), repository)],
        "relatedLocations": [
            {"id": number, **_location(line, repository), "message": {"text": _escaped(line.note)}}
            for number, line in enumerate(related, 1)
        ],
        "partialFingerprints": {_FINGERPRINT: f"{digest}:{seen[digest]}"},
        "properties": {"targets": list(fault.by_target), "confidence": finding.confidence},
    }


def _location(place: Location | Related, repository: Repository) -> Json:
    if relative := repository.relative(place.file):
        artifact = {"uri": _encoded(relative), "uriBaseId": _ROOT}
    else:
        artifact = {"uri": _outside_uri(repository.shown(place.file))}
    region = {"startLine": max(place.line, 1)}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _outside_uri(file: str) -> str:
    if drive := re.match(r"[A-Za-z]:(?=[/\\])", file):
        return f"file:///{drive[0]}{_encoded(PureWindowsPath(file).as_posix()[2:])}"
    if PurePosixPath(file).is_absolute():
        return f"file://{_encoded(file)}"
    return _encoded(file.replace("\\", "/").lstrip("/")) or "unknown"


def _encoded(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")  # the bytes of a name that is not UTF-8
    except UnicodeEncodeError:
        return quote(path, errors="replace")


def _invocation(report: Report, left_out: int) -> Json:
    said = [("error", f"Not checked: {gap}") for gap in gaps(report, blocking=True)]
    is_whole = not said
    said += [("note", f"Not checked: {gap}") for gap in gaps(report, blocking=False)]
    if left_out:
        said.append(("warning", f"{left_out} more findings are left out. The JSON report has all."))
    said.append(("note", "\n".join(overview(report))))
    return {
        "executionSuccessful": is_whole,
        "exitCode": report.exit_code,
        "toolExecutionNotifications": [
            {"level": level, "message": {"text": _escaped(text)}} for level, text in said
        ],
    }


def _escaped(text: str) -> str:
    """Braces would be placeholders, and brackets links: sections 3.11.5 and 3.11.6."""
    doubled = re.sub(r"[{}]", r"\g<0>\g<0>", publishable(text))
    return re.sub(r"[\\\[\]]", r"\\\g<0>", doubled)
