"""Finds the rules, gives each the facts that it asks for, and gathers their answers."""

import inspect
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from ..facts import Environment, FailOn, Finding, Rule, Skipped, Target, TargetReport, Trace
from ..facts.finding import SEVERITIES
from .causes import merge_symptoms
from .gaps import blocking_gap, lesser_gaps
from .real_step import overrule


@cache
def load_rules() -> tuple[list[Rule], list[Skipped]]:
    """The rules of every plugin, ours among them, and the plugins that did not load."""
    rules: dict[str, Rule] = {}
    broken = []
    for plugin in entry_points(group="torchdoctor.rules"):
        try:
            given = plugin.load()
            rules.update(
                {rule.id: rule for rule in ([given] if isinstance(given, Rule) else given)}
            )
        except Exception as error:
            reason = f"The rules in {plugin.value} did not load: {type(error).__name__}: {error}"
            broken.append(Skipped(plugin.name, reason, blocking=True))
    if not rules and not broken:
        reason = "No rules are installed. Install torchdoctor with pip, and do not copy it."
        broken.append(Skipped("builtin", reason, blocking=True))
    return list(rules.values()), broken


def judge(
    rules: Sequence[Rule],
    environment: Environment,
    target: Target,
    trace: Trace | None,
    fail_on: FailOn = "error",
    skipped: Sequence[Skipped] = (),
    nodes: Sequence[Any] | None = None,
) -> TargetReport:
    facts = {"environment": environment, "target": target, "trace": trace, "nodes": nodes}
    findings: list[Finding] = []
    skips, checked = list(skipped), []
    for rule in rules:
        answers = list(_run(rule, facts))
        findings += [answer for answer in answers if isinstance(answer, Finding)]
        skips += [answer for answer in answers if isinstance(answer, Skipped)]
        if not any(isinstance(answer, Skipped) for answer in answers):
            checked.append(rule.id)
    findings = merge_symptoms(findings)
    if trace:
        findings, unexplained = overrule(findings, trace, target)
        skips += [*unexplained, *lesser_gaps(trace)]
    order = {rule.id: place for place, rule in enumerate(rules)}
    findings.sort(
        key=lambda finding: (SEVERITIES.index(finding.severity), order.get(finding.rule, 0))
    )
    return TargetReport(target, trace, tuple(findings), tuple(skips), tuple(checked), fail_on)


def _run(rule: Rule, facts: dict[str, Any]) -> Iterator[Finding | Skipped]:
    if facts["target"].kind not in rule.devices:
        yield Skipped(rule.id, f"It applies to {' and '.join(rule.devices)} only.", applies=False)
        return
    try:
        wanted = inspect.signature(rule.check).parameters
        if rule.needs_command and not (facts["trace"] and facts["trace"].command):
            yield Skipped(rule.id, "It applies to `torchdoctor run` only.", applies=False)
            return
        if "nodes" in wanted and facts["nodes"] is None:
            yield Skipped(rule.id, "It applies to `torchdoctor cluster` only.", applies=False)
            return
        needs_trace = "trace" in wanted and wanted["trace"].default is inspect.Parameter.empty
        if needs_trace and facts["trace"] is None:
            yield Skipped(rule.id, "No model was rehearsed (see --model).")
            return
        if needs_trace and (gap := blocking_gap(facts["trace"])):
            yield Skipped(rule.id, gap, blocking=True)
        yield from rule.check(**{name: facts[name] for name in wanted})
    except Exception as error:
        yield Skipped(rule.id, f"The rule crashed: {type(error).__name__}: {error}", blocking=True)
