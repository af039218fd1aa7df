"""The one way through `check` and `run`: collect facts, run the rules, plan and prove fixes."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..engine.judge import judge, load_rules
from ..engine.merge import one_part_for_each_target
from ..facts import Environment, Finding, Report, Rule, Skipped, Target, Trace
from ..repair.plan import with_plan
from .rehearsed import Case, command_case, model_case
from .request import Progress, Request

if TYPE_CHECKING:
    from ..collect.rehearsal.command import Command


def diagnose(request: Request, progress: Progress) -> Report:
    return _concluded(lambda: model_case(request, progress), request, progress)


def diagnose_command(request: Request, command: "Command", progress: Progress) -> Report:
    return _concluded(lambda: command_case(request, command, progress), request, progress)


def report_on(
    environment: Environment,
    request: Request,
    rehearsal: Callable[[Target], Trace | None] = lambda _: None,
) -> Report:
    traces = [[rehearsal(target)] for target in request.targets(environment)]
    return _planned(_judged(environment, request, traces), request)


def _concluded(collect: Callable[[], Case], request: Request, progress: Progress) -> Report:
    case = collect()
    request = replace(request, devices=case.devices)
    report = _judged(case.environment, request, case.traces)
    planned = _planned(report, request)
    if not request.mend:
        return one_part_for_each_target(planned)
    from ..repair.mend import mend  # LibCST is slow to import

    def with_files(files: Mapping[str, bytes]) -> Report:
        options = replace(request.options, served=tuple(files.items()))
        return _judged(case.environment, request, case.rehearse(options))

    def with_variables(variables: Iterable[tuple[str, str]]) -> Report | None:
        if case.environment.origin != "live" and not any(part.trace for part in report.targets):
            return None  # nothing ran that a variable could change
        with _variables_set(dict(variables)):
            again = collect()
        return _judged(again.environment, request, again.traces)

    progress("Proving fixes")
    wanted = request.policy.applied_to(planned)
    mended = mend(planned, wanted, with_files, with_variables, apply=request.mend == "fix")
    return one_part_for_each_target(mended)


def _judged(
    environment: Environment, request: Request, traces: Sequence[Sequence[Trace | None]]
) -> Report:
    """`traces` has, for each target, one for each model."""
    rules, broken = _rules(request)
    parts = (
        judge(rules, environment, target, trace, request.fail_on, broken)
        for target, of_target in zip(request.targets(environment), traces, strict=True)
        for trace in of_target
    )
    return Report(environment, tuple(parts))


def _planned(report: Report, request: Request) -> Report:
    rules = _rules(request)[0]
    request = request.with_devices_for(report.environment)

    def judge_again(planned: Environment) -> list[Finding]:
        parts = (judge(rules, planned, target, None) for target in request.targets(planned))
        return [finding for part in parts for finding in part.findings]

    return with_plan(report, judge_again, request.online, request.timeout)


def _rules(request: Request) -> tuple[list[Rule], list[Skipped]]:
    rules, broken = load_rules()
    return [rule for rule in rules if request.policy.runs(rule.id)], broken


@contextlib.contextmanager
def _variables_set(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
