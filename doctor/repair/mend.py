"""--diff and --fix: proves patches and variables, and puts the outcome into the report."""

import codecs
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache

from ..base.paths import shown_path
from ..base.source_lines import source_line
from ..facts import Finding, Fix, Report, Section, TargetReport
from .editing.context import Sources
from .editing.edits import Edit, unified_diff
from .proof import Fault, fault_of, faults_in, objection
from .search import Draft, Rehearse, Search
from .writing import Refused, replace_files

Variables = tuple[tuple[str, str], ...]
_SECTION = "patches"


def mend(
    report: Report,
    wanted: Report,
    rehearse: Rehearse,
    with_variables: Callable[[Variables], Report | None],
    apply: bool,
) -> Report:
    """`wanted` lacks what the user has opted out of, which is left as it is."""
    goals = dict(faults_in(wanted))
    errors = {fault: finding for fault, finding in goals.items() if finding.severity == "error"}
    search, judged_with = Search(report, rehearse), cache(with_variables)
    search.run(errors)

    def with_proof(fault: Fault, fix: Fix) -> Fix:
        after = judged_with(tuple(fix.env.items())) if fix.env and fault in goals else None
        if after is None:
            return fix
        why = objection(report, after, [fault])
        return replace(fix, verified=not why, proof=f"failed its proof: {why}" if why else "proved")

    def mended(part: TargetReport, finding: Finding) -> Finding:
        fault = fault_of(part, finding)
        fixes = sorted((with_proof(fault, fix) for fix in finding.fixes), key=_has_failed)
        if finding.severity != "note" and (patch := search.cures.get(fault)):
            diff = _diff(search.sources, patch.edits)
            fix = Fix("patch", patch.title, patch=diff, verified=True, proof="proved")
            # What a library causes is best cured by its own flag, variable or release.
            fixes.insert(len(fixes) if finding.packages else 0, fix)
        # The file is about to change.
        place = finding.location and replace(finding.location, text=source_line(finding.location))
        return replace(finding, location=place, fixes=tuple(fixes))

    parts = [replace(p, findings=tuple(mended(p, f) for f in p.findings)) for p in report.targets]
    section = _conclude(search, errors, apply)
    return replace(report, targets=tuple(parts), sections=(*report.sections, section))


def _has_failed(fix: Fix) -> bool:
    return bool(fix.proof) and not fix.verified


def _diff(sources: Sources, edits: Iterable[Edit]) -> str:
    diffs = []
    for file, text in Draft(sources, edits).texts.items():
        source = sources[file]
        mark = "\ufeff" * source.data.startswith(codecs.BOM_UTF8)
        diffs.append(unified_diff(shown_path(file), mark + source.text, mark + text))
    return "".join(diffs)


def _conclude(search: Search, errors: Mapping[Fault, Finding], apply: bool) -> Section:
    draft, refusal = search.draft, None
    names = [shown_path(file) for file in draft.files]
    if apply:
        try:
            replace_files({f: (search.sources[f].data, new) for f, new in draft.files.items()})
        except Refused as error:
            refusal = str(error)
    applied = apply and bool(names) and not refusal
    left = [fault for fault, _ in faults_in(search.after, draft.origin) if fault in errors]
    rows = []
    if refusal:
        rows.append(("refused", f"{refusal}, so no file was changed."))
    elif applied:
        rows.append(("applied", f"{', '.join(names)}. The findings give the lines from before."))
    elif names:
        rows.append(("proved", f"--fix would change {', '.join(names)}."))
    if names:
        rows.append(("after them", f"{len(left)} of {len(errors)} errors are left."))
    for fault in dict.fromkeys(fault for fault in left if fault.file):
        why = search.objections.get(fault)
        place = f" at {shown_path(str(fault.file))}:{fault.line}"
        reason = f"what was tried failed its proof: {why}" if why else "no mechanical cure is known"
        rows.append(("no patch", f"{fault.rule}{place}: {reason.rstrip('.')}."))
    data = {
        "diff": _diff(search.sources, search.edits),
        "files": names,
        "applied": applied,
        "refused": refusal,
        "errors_left": len(left),
    }
    return Section(
        _SECTION, _SECTION, tuple(rows) or (("none", "No error is at a line of code."),), data
    )
