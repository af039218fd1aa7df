"""Joins what each rank of a cluster found on its own machine. What several found is said once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..collect.cluster.messages import Answers
from ..facts import Finding, Skipped, TargetReport
from ..facts.finding import worst_first
from ..facts.node import Node, named


def with_ranks(
    whole: TargetReport, nodes: Sequence[Node], own: Mapping[int, Answers], judged_here: set[str]
) -> TargetReport:
    """`whole` has the answers of the rules that compare the ranks, which `judged_here` names."""
    alike: dict[tuple[object, ...], tuple[Finding, list[Node]]] = {}
    skips: dict[Skipped, list[Node]] = {}
    for rank, answers in own.items():
        for found in answers.findings:
            key = (found.rule, found.severity, found.message, *(f.command for f in found.fixes))
            alike.setdefault(key, (found, []))[1].append(nodes[rank])
        for skip in answers.skipped:
            # This command takes no model.
            if not (skip.rule in judged_here or skip.cause == "no-model" or skip in whole.skipped):
                skips.setdefault(skip, []).append(nodes[rank])
    findings = [
        replace(found, message=f"On {named(on)}: {found.message}").adding(
            ranks=[n.rank for n in on]
        )
        for found, on in alike.values()
    ]
    skipped = [
        replace(skip, reason=f"On {named(where)}: {skip.reason}") if len(where) < len(own) else skip
        for skip, where in skips.items()
    ]
    checked = dict.fromkeys(rule for answers in own.values() for rule in answers.checked)
    return replace(
        whole,
        findings=worst_first([*findings, *whole.findings]),
        skipped=(*whole.skipped, *skipped),
        checked=(*checked, *whole.checked),
    )
