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
from . import merged, wording
from .repository import Repository
from .rule_page import rule_page

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"
# From GitHub's "SARIF support for code scanning". It refuses a file with more results.
_MOST_RESULTS, _LONGEST_DESCRIPTION = 25_000, 1024
# GitHub reads only primaryLocationLineHash, but its upload action adds that, and warns of ours.
_FINGERPRINT = "torchdoctor/v1"

Json = dict[str, Any]


def render(report: Report) -> str:
    faults, repository = merged.faults(report), Repository()
    loaded = {rule.id: rule for rule in report.rules}
    ids = list(dict.fromkeys([*loaded, *(fault.worst.rule for fault in faults)]))
    seen: Counter[str] = Counter()
    results = [
        {"ruleIndex": ids.index(fault.worst.rule), **_result(fault, report, repository, seen)}
        for fault in faults[:_MOST_RESULTS]
    ]
    driver = {
        "name": "torchdoctor",
        "version": __version__,
        "rules": [_descriptor(name, loaded.get(name)) for name in ids],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [_invocation(report, left_out=len(faults) - len(results))],
        "originalUriBaseIds": {_ROOT: {"description": {"text": "The root of the repository."}}},
        "results": results,
        "properties": {
            "verdict": report.verdict,
            "targets": {part.target.name: part.verdict for part in report.targets},
        },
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
        "properties": {"tags": ["correctness", *dict.fromkeys(rule.devices or () if rule else ())]},
    }


def _result(
    fault: merged.Fault, report: Report, repository: Repository, seen: Counter[str]
) -> Json:
    finding, related = fault.worst, fault.related
    place = repository.line_for(finding) or finding.location
    if finding.location and place != finding.location:
        related.insert(0, Related(finding.location.file, finding.location.line, "its cause"))
    # Neither line numbers nor versions count, so that edits and upgrades keep an alert's identity.
    if place:
        identity = [repository.shown(place.file), " ".join(source_line(place).split())]
    else:
        identity = list(finding.packages) or [
            re.sub(r"\d+", "", wording.publishable(finding.message))
        ]
    digest = hashlib.sha256(json.dumps([finding.rule, *identity]).encode()).hexdigest()[:32]
    seen[digest] += 1
    # GitHub shows a related location only where the message links to it.
    lines = [
        *map(_escaped, wording.messages(fault, report)),
        *(_link(line, number, repository) for number, line in enumerate(related, 1)),
        *map(_escaped, wording.advice(fault.fixes)),
    ]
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


def _link(line: Related, number: int, repository: Repository) -> str:
    label = _escaped(f"{repository.shown(line.file)}:{line.line}")
    return f"See [{label}]({number}): {_escaped(line.note)}"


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
    gaps = merged.gaps(report)
    said = [
        ("error" if gap.blocking else "note", f"Not checked: {wording.not_checked(gap, report)}")
        for gap in gaps
    ]
    if left_out:
        said.append(("warning", f"{left_out} more findings are left out. The JSON report has all."))
    said.append(("note", "\n".join(wording.overview(report)) or report.verdict))
    return {
        "executionSuccessful": not any(gap.blocking for gap in gaps),
        "exitCode": report.exit_code,
        "toolExecutionNotifications": [
            {"level": level, "message": {"text": _escaped(text)}} for level, text in said
        ],
    }


def _escaped(text: str) -> str:
    """Braces would be placeholders, and brackets links: sections 3.11.5 and 3.11.6."""
    doubled = re.sub(r"[{}]", r"\g<0>\g<0>", wording.publishable(text))
    return re.sub(r"[\\\[\]]", r"\\\g<0>", doubled)
