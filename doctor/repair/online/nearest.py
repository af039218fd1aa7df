"""For a name that an import missed, finds the nearest release that has it."""

import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx2
from packaging.metadata import parse_email
from packaging.version import Version
from unearth import Link

from ...advice.commands import install_fix
from ...collect.machine.interpreter import describe
from ...facts import Change, Environment, Finding, Package, Report
from ...knowledge.companions import COMPANIONS
from ...knowledge.packages import Release, release_of
from ...knowledge.pins import pins_of
from .index import Index
from .names import Answer, Contents
from .needs import Need, fellows_of, installed_contents, need_in
from .running import Runner, Unproved
from .settings import settings_for

_AT_ONCE = 6
_DAMAGED = (httpx2.HTTPError, zipfile.BadZipFile, zlib.error, OSError, ValueError, EOFError)


class _Nowhere(Unproved):
    """Every release was read, and lacks it."""


def with_nearest_releases(report: Report, seconds: float) -> tuple[Report, list[Release]]:
    """Gives each such finding a fix for the plan to merge, with the releases that those name."""
    environment = report.environment
    answers: dict[tuple[Need, tuple[str, ...]], Release | Unproved] = {}

    def rewritten(finding: Finding, runner: Runner) -> Finding:
        need = need_in(finding.evidence.get("error") or "") if finding.symptom_of else None
        traced = len(finding.packages) == 2 and finding.rule != "numpy-abi"
        if need is None or not traced or finding.severity == "note":
            return finding
        key = need, finding.packages
        if key not in answers:
            answers[key] = _within_time(need, finding.packages, environment, runner)
        return _with_answer(finding, need, answers[key], environment)

    with tempfile.TemporaryDirectory(prefix="torchdoctor-", ignore_cleanup_errors=True) as name:
        runner = Runner(Path(name), seconds)
        targets = tuple(
            replace(part, findings=tuple(rewritten(finding, runner) for finding in part.findings))
            for part in report.targets
        )
    found = [answer for answer in answers.values() if isinstance(answer, Release)]
    return replace(report, targets=targets), found


def _with_answer(
    finding: Finding, need: Need, answer: Release | Unproved, environment: Environment
) -> Finding:
    guesses = [fix for fix in finding.fixes if fix.changes]
    advice = [fix for fix in finding.fixes if not fix.changes]
    if isinstance(answer, Unproved):
        said = f"no release with {need} was found: {answer}"
        kept = [] if isinstance(answer, _Nowhere) else guesses
        return replace(finding, fixes=(*kept, *(replace(fix, proof=said) for fix in advice)))
    title = f"Use the nearest {answer.name} that has {need}"
    fix = install_fix(title, environment, [f"{answer.name}=={answer.version}"])
    pins = pins_of(answer.requires if answer.name in COMPANIONS else (), {})
    with_torch = (Change("torch", str(pin.specifier)) for pin in pins if pin.name == "torch")
    proof = f"the wheel of {answer.name} {answer.version} has {need}"
    fix = replace(fix, changes=(*fix.changes, *with_torch), proof=proof)
    return replace(finding, fixes=(fix, *advice))


def _within_time(
    need: Need, names: Sequence[str], environment: Environment, runner: Runner
) -> Release | Unproved:
    """In a thread that can be left behind, since a server can drip an answer for ever."""
    result: Future[Release] = Future()
    importer, provider = (environment.packages[name] for name in names)

    def search() -> None:
        try:
            result.set_result(_search(need, importer, provider, environment, runner))
        except Unproved as reason:
            result.set_exception(reason)
        except Exception as error:  # its text could quote a URL
            result.set_exception(Unproved(f"the search failed ({type(error).__name__})"))

    thread = threading.Thread(target=search, daemon=True)
    thread.start()
    thread.join(runner.left + 1)
    try:
        return result.result() if result.done() else Unproved("the time for it ran out")
    except Unproved as reason:
        return reason


def _search(
    need: Need, importer: Package, provider: Package, environment: Environment, runner: Runner
) -> Release:
    python = environment.interpreter
    described = describe(python.executable)
    if installed_contents(provider, described.path).has(*need):
        raise Unproved(f"the files of the installed {provider.name} seem to have it too")
    fellows = fellows_of(need, importer, described.path)
    settings = settings_for(provider.name, python, runner)
    index = Index(settings, Version(described.version), runner.deadline)
    with index.client, ThreadPoolExecutor(_AT_ONCE) as pool:
        wheels = index.wheels_of(provider.name)
        order = list(_by_preference(list(wheels), provider, environment))
        if not order:
            raise Unproved(f"the index has no other wheel of {provider.name} for this Python")
        read, unsure = partial(_read, index, need, sorted(fellows, key=str)), 0
        for at in range(0, len(order), _AT_ONCE):
            batch = order[at : at + _AT_ONCE]
            answers = pool.map(read, (wheels[version] for version in batch))
            for version, (answer, requires) in zip(batch, answers, strict=True):
                if answer:
                    known = release_of(provider.name, version)
                    return known or Release(provider.name, version, "", "", requires, None, ())
                unsure += answer is None
    others = f"{len(order)} other release{'s' * (len(order) > 1)} of {provider.name}"
    if unsure:
        raise Unproved(f"of {others}, {unsure} could not be read well enough to tell")
    along = f", along with the rest that {importer.name} imports" if fellows else ""
    raise _Nowhere(f"none of {others} for this Python has it{along}")


def _by_preference(
    versions: list[Version], provider: Package, environment: Environment
) -> Iterator[Version]:
    """Outwards from the installed one, with those last that a declared pin forbids."""
    installed = Version(provider.version.public)
    line = sorted({*versions, installed})
    place = {version: at for at, version in enumerate(line)}
    lines = (line for package in environment.packages.values() for line in package.requires)
    pins = [p for p in pins_of(lines, environment.interpreter.markers) if p.name == provider.name]

    def rank(version: Version) -> tuple[bool, int, bool]:
        forbidden = any(version not in pin.specifier for pin in pins)
        return forbidden, abs(place[version] - place[installed]), version < installed

    yield from sorted(set(versions) - {installed}, key=rank)


def _read(
    index: Index, need: Need, fellows: Sequence[Need], link: Link
) -> tuple[Answer, tuple[str, ...]]:
    try:
        with index.open(link) as wheel:
            contents = Contents(wheel.namelist(), wheel.read)
            if not (answer := contents.has(*need)):
                return answer, ()
            if any(contents.has(*fellow) is False for fellow in fellows):
                return False, ()
            own = (n for n in wheel.namelist() if n.partition(".dist-info/")[2] == "METADATA")
            fields, _ = parse_email(wheel.read(min(own, key=lambda name: name.count("/"))))
            return True, tuple(fields.get("requires_dist", ()))
    except _DAMAGED:
        return None, ()
