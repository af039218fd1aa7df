"""The static scan: read source files, and judge what they show for each target."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchdoctor.rules.source import CHECKS, Case, devices, mps

from ..base.paths import shown_path
from ..collect.source import Reader
from ..collect.source.files import Found, find_files
from ..facts import Environment, FailOn, Report, Section, Skipped, Target, TargetReport
from ..facts.finding import SEVERITIES
from ..facts.source import Source
from ..knowledge import builds
from ..knowledge.backends import best_device
from .request import Request

SCAN = "scan"
_MOST_NAMED = 3


def scan(paths: Sequence[str], request: Request, *, exclude: Sequence[str] = ()) -> Report:
    found = find_files(paths, exclude)
    environment, request = _settled(request)
    targets = request.targets(environment)
    reader = Reader({name for target in targets for name in mps.watched(target)})
    sources = [reader.read(file) for file in found.files]
    sources += [Source(folder, problems=(why,)) for folder, why in found.unlisted.items()]
    parts = tuple(judge(environment, target, sources, request.fail_on) for target in targets)
    return Report(environment, parts, sections=(_summary(found, sources),))


def _settled(request: Request) -> tuple[Environment, Request]:
    """The machine, and a request that leaves neither the device nor the torch open."""
    if request.recorded:
        from .examine import read_recorded

        environment = read_recorded(request.recorded)
    else:
        from ..collect.machine.surroundings import read_surroundings

        is_real = (d.is_local_gpu(request.local) for d in request.devices)
        environment = read_surroundings(request.python, not request.devices or any(is_real))
    assumed = list(environment.assumptions)
    if not request.devices:
        request = replace(request, devices=[best_device(environment)])
        assumed.append(
            f"The target is {request.devices[0].name}, this machine's best device. To get one "
            "answer on every machine, name the targets with --device."
        )
    python = environment.interpreter.version
    if python and python.release[:2] > sys.version_info[:2] and not request.recorded:
        assumed.append(
            "Source is parsed as Python {}.{}, which runs torchdoctor. Newer syntax needs it "
            "installed under the project's Python.".format(*sys.version_info)
        )
    if request.torch is None and environment.torch is None:
        request = replace(request, torch=builds.releases()[-1])
        assumed.append(f"torch {request.torch}, the newest in the tables (see --torch).")
    return replace(environment, assumptions=tuple(assumed)), request


def judge(
    environment: Environment, target: Target, sources: Sequence[Source], fail_on: FailOn
) -> TargetReport:
    skipped = [
        Skipped(SCAN, f"{shown_path(source.file)} could not be read: {problem}.", blocking=True)
        for source in sources
        for problem in source.problems
    ]
    unchecked = list(_unchecked(target))
    checked = [rule for rule in CHECKS if all(skip.rule != rule for skip in unchecked)]
    cases = [Case(environment, target, source) for source in sources if source.sightings]
    findings = [finding for case in cases for rule in checked for finding in CHECKS[rule][0](case)]
    findings.sort(
        key=lambda f: (
            SEVERITIES.index(f.severity),
            f.location and (f.location.file, f.location.line),
        )
    )
    skipped += [*_taken_on_trust(cases), *unchecked]
    return TargetReport(target, None, tuple(findings), tuple(skipped), tuple(checked), fail_on)


def _unchecked(target: Target) -> Iterator[Skipped]:
    for rule, (_, kinds) in CHECKS.items():
        if target.kind not in kinds:
            yield Skipped(rule, f"The scan judges it on {' and '.join(kinds)} only.", applies=False)
        elif rule in mps.TABLED and not mps.is_in_the_tables(target):
            yield Skipped(rule, "The MPS tables start at torch 2.0.", blocking=True)
        elif rule == "device-ordinal" and not target.gpus:
            yield Skipped(rule, "No GPU is here to count. Name them, as in --device 2xa100.")


def _taken_on_trust(cases: Sequence[Case]) -> Iterator[Skipped]:
    places = {
        f"{shown_path(case.source.file)}:{case.file_line(sighting.line)}": None
        for case in cases
        for sighting in devices.lacked(case)
        if sighting.reach.possible & ~sighting.reach.plausible & case.bit
    }
    if places:
        named = ", ".join(list(places)[:_MOST_NAMED])
        more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
        yield Skipped(
            "device-hardcoded",
            f"A name, an import or a test suggests that the target never runs {named}{more}.",
        )


def _summary(found: Found, sources: Sequence[Source]) -> Section:
    failed = [source for source in sources if source.problems]
    read, links = len(sources) - len(failed), list(map(shown_path, found.links))
    rows = [("read", f"{read} file{'s' * (read != 1)}; nothing was run")]
    rows += [("failed", ", ".join(shown_path(source.file) for source in failed))] * bool(failed)
    rows += [("excluded", f"{found.excluded} by pattern")] * bool(found.excluded)
    rows += [("links", f"not followed: {', '.join(links)}")] * bool(links)
    data = {
        "files_read": read,
        "files_failed": [
            {"file": shown_path(source.file), "reason": "; ".join(source.problems)}
            for source in failed
        ],
        "excluded": found.excluded,
        "links_not_followed": links,
    }
    return Section(SCAN, "static scan", tuple(rows), data)
