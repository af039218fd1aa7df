"""Reports as facts."""

from tests.support.machines import CPU_BUILD, RULES, machine
from torchdoctor.facts import Finding, Fix, Location, Report, Target, TargetReport

CURE = Fix("advice", "Move it")


def finding(message="It breaks.", rule="device-mismatch", severity="error", at=None, **more):
    more.setdefault("fixes", (CURE,))
    return Finding(rule, severity, "observed", message, at and Location(*at), **more)


def part(*findings, name="mps", skipped=(), checked=(), fail_on="error", assumptions=()):
    target = Target(name, "mps", True, CPU_BUILD, assumptions=assumptions)
    return TargetReport(target, None, findings, tuple(skipped), tuple(checked), fail_on)


def report(*parts, environment=None, **more):
    return Report(environment or machine(), parts, rules=RULES, **more)
