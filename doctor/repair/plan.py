"""Merges the package fixes into the smallest change after which the rules find nothing new."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from ..advice.commands import command_for
from ..facts import Change, Environment, Finding, Fix, Move, Plan, Report, TargetReport
from ..knowledge.packages import Release
from .outcome import Changes, Collision, Outcome

Judge = Callable[[Environment], Sequence[Finding]]
_Key = tuple[str, tuple[str, ...]]
_MOST_TRIES = 150  # environments judged in one search
_MOST_REASONS = 4
_LESSER_CHOICE = 0.01  # a rule lists its best fix first
_NOT_HERE = {
    "recorded": "It is for a recorded machine. Run with --online there to try it.",
    "planned": "It is for an environment that is not installed, so no installer can try it here.",
}


def with_plan(report: Report, judge: Judge, online: bool = False, timeout: float = 120) -> Report:
    """`judge` runs the rules on an imagined environment, for all of the report's targets.

    `timeout` bounds the search of the index, and then the dry run.
    """
    learned: Sequence[Release] = ()
    if online and report.environment.origin == "live" and report.environment.imports:
        from .online.nearest import with_nearest_releases

        report, learned = with_nearest_releases(report, timeout)
    findings = [finding for part in report.targets for finding in part.findings]
    goals = {_key(f): f for f in findings if f.severity != "note" and _choices(f)}
    if not goals:
        return report
    planner = _Planner(report, judge, learned)
    cured, unresolved = planner.cure(sorted(goals.values(), key=lambda f: f.severity != "error"))
    outcome = planner.outcome
    command = command_for(outcome.order, report.environment) if outcome.moves else None
    plan = Plan(tuple(outcome.moves), command, tuple(unresolved))
    if command:
        verified, proof = planner.prove(online, timeout)
        plan = replace(plan, verified=verified, proof=proof)

    def rewritten(part: TargetReport) -> TargetReport:
        merged = (
            _pointing_at(plan, f, _key(f) in cured) if f.severity != "note" and _choices(f) else f
            for f in part.findings
        )
        return replace(part, findings=tuple(merged))

    return replace(report, targets=tuple(map(rewritten, report.targets)), plan=plan)


class _Planner:
    def __init__(self, report: Report, judge: Judge, learned: Sequence[Release]) -> None:
        self._before, self._judge, self._learned = report.environment, judge, learned
        self._targets = [part.target for part in report.targets]
        self._judged: dict[tuple[Move, ...], Sequence[Finding]] = {}
        self._reasons: list[str] = []
        self.outcome = Changes((), self._before, self._targets).outcome()
        self._baseline = {_key(f): f.severity for f in self._findings(self.outcome)}

    def cure(self, goals: list[Finding]) -> tuple[set[_Key], list[str]]:
        """All at once, or else as many as can be had, the errors first."""
        if self._solve(goals, strict=True):
            return set(map(_key, goals)), []
        taken: list[Finding] = []
        unresolved = []
        for goal in goals:
            # An error is worth a new warning.
            attempts = (True, False) if goal.severity == "error" else (True,)
            if any(self._solve([*taken, goal], strict) for strict in attempts):
                taken.append(goal)
            else:
                own = {change.package for choice in _choices(goal) for change in choice}
                about = (why for why in self._reasons if any(name in why for name in own))
                reasons = list(dict.fromkeys(about))[:_MOST_REASONS] or ["the search found none"]
                unresolved.append(
                    f"{_about(goal)} needs {_needs(goal) or 'a change'}, but "
                    f"{'; and '.join(reasons)}."
                )
        left = [f for f in self._findings(self.outcome) if _key(f) not in self._baseline]
        unresolved += [f"After the plan: {finding.message}" for finding in left]
        return set(map(_key, taken)), unresolved

    def prove(self, online: bool, timeout: float) -> tuple[bool, str]:
        if reason := _NOT_HERE.get(self._before.origin):
            return False, reason
        if not online:
            return False, "No index was asked. --online tries it with your installer, in a dry run."
        from .online.proof import prove

        foreseen = {_key(f) for f in self._findings(self.outcome) if f.severity == "error"}

        def new_errors(resolved: Environment) -> list[Finding]:
            errors = (f for f in self._judge(resolved) if f.severity == "error")
            return [finding for finding in errors if _key(finding) not in foreseen]

        return prove(self.outcome, self._before, new_errors, timeout)

    def _solve(self, goals: list[Finding], strict: bool) -> bool:
        """A best-first search. Each step takes one standing fault, and tries each of its fixes."""
        self._reasons = []
        # What only running could show is absent from an imagined environment, so it is given.
        given = [_choices(goal)[0] for goal in goals if _key(goal) not in self._baseline]
        accepted = {_key(f): f.severity for f in self._findings(self.outcome)} | self._baseline
        for goal in goals:
            accepted.pop(_key(goal), None)
        queue: list[tuple[float, int, frozenset[Change], Outcome]] = []
        seen: set[frozenset[Change]] = set()

        def offer(changes: frozenset[Change], handicap: float) -> None:
            if changes not in seen:
                seen.add(changes)
                try:
                    outcome = Changes(changes, self._before, self._targets, self._learned).outcome()
                except Collision as collision:
                    self._reasons.append(str(collision))
                else:
                    heapq.heappush(queue, (outcome.size + handicap, len(seen), changes, outcome))

        offer(frozenset(itertools.chain(*given)), 0)
        for _ in range(_MOST_TRIES):
            if not queue:
                break
            _, _, changes, outcome = heapq.heappop(queue)
            fault = next((f for f in self._findings(outcome) if _stands(f, accepted, strict)), None)
            if fault is None:
                self.outcome = outcome
                return True
            if _key(fault) not in self._baseline:
                self._reasons.append(f"with {_listed(outcome.moves)}, {fault.message.rstrip('.')}")
            for place, choice in enumerate(_choices(fault)):
                offer(changes.union(choice), place * _LESSER_CHOICE)
        return False

    def _findings(self, outcome: Outcome) -> Sequence[Finding]:
        moves = tuple(outcome.moves)
        if moves not in self._judged:
            found = (f for f in self._judge(outcome.environment) if f.severity != "note")
            self._judged[moves] = sorted(found, key=lambda finding: finding.severity != "error")
        return self._judged[moves]


def _stands(finding: Finding, accepted: Mapping[_Key, str], strict: bool) -> bool:
    if accepted.get(_key(finding)) in ("error", finding.severity):
        return False
    # An installer would act on a declared pin, and so undo or refuse the plan.
    return strict or finding.severity == "error" or finding.rule == "requirement-conflict"


def _key(finding: Finding) -> _Key:
    return finding.rule, finding.packages or tuple(
        c.package for c in itertools.chain(*_choices(finding))
    )


def _choices(finding: Finding) -> list[tuple[Change, ...]]:
    return [fix.changes for fix in finding.fixes if fix.changes]


def _about(finding: Finding) -> str:
    return f"{finding.rule}{f' ({finding.packages[0]})' if finding.packages else ''}"


def _needs(finding: Finding) -> str:
    options = (
        " and ".join(f"{c.package}{c.allowed}" for c in choice if c.allowed)
        for choice in _choices(finding)
    )
    return " or ".join(filter(None, options))


def _listed(moves: Iterable[Move]) -> str:
    return ", ".join(f"{move.package} {move.after or 'removed'}" for move in moves)


def _pointing_at(plan: Plan, finding: Finding, cured: bool) -> Finding:
    """One fix by itself can cause the next fault, so the plan is the only command that is left."""
    needs = _needs(finding)
    first = next(at for at, fix in enumerate(finding.fixes) if fix.changes)
    if cured and plan.command:
        involved = {change.package for choice in _choices(finding) for change in choice}
        own = _listed(move for move in plan.moves if move.package in involved)
        title = (
            "Run the install plan" + f" ({own})" * bool(own) + f". This needs {needs}" * bool(needs)
        )
        # That a guess resolves does not show that it cures.
        proof = finding.fixes[first].proof
        guess = bool(finding.symptom_of) and finding.rule != "numpy-abi" and not proof
        if guess:
            proof = "a guess from the release dates"
        verified = plan.verified and not guess
        merged = Fix("command", title, plan.command, verified=verified, is_plan=True, proof=proof)
    else:
        best, what = finding.fixes[first], f" ({needs})" if needs else ""
        merged = Fix(
            "advice", f"{best.title}{what}. No install plan could do that", proof=best.proof
        )
    others = [fix for fix in finding.fixes if not fix.changes]
    return replace(finding, fixes=(*others[:first], merged, *others[first:]))
