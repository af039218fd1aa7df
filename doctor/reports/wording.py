"""The plain sentences that the CI formats share. Each format escapes them in its own way."""

import re
import shlex
from collections.abc import Iterator

from ..base.printable import printable
from ..base.redaction import redacted
from ..facts import Fix, Plan, Report, TargetReport
from .matrix import tally
from .merged import Fault, Gap, assumptions
from .repository import Repository

_NOT_CHARACTERS = re.compile("[\ufffe\uffff]")  # XML refuses them


def publishable(text: str) -> str:
    """Redacted, and with no control character but line feeds and tabs."""
    pieces = re.split(r"([\n\t])", redacted(text).replace("\r\n", "\n"))
    kept = (piece if piece in ("\n", "\t") else printable(piece) for piece in pieces)
    return _NOT_CHARACTERS.sub("\ufffd", "".join(kept))


def messages(fault: Fault, report: Report) -> Iterator[str]:
    for message, targets in fault.messages.items():
        yield f"On {', '.join(targets)}: {message}" if len(report.targets) > 1 else message


def advice(fixes: list[Fix]) -> Iterator[str]:
    for index, fix in enumerate(fixes):
        yield f"{'Or' if index else 'Fix'}: {fix_title(fix)}"
        if typed := to_type(fix):
            yield typed


def story(fault: Fault, report: Report, repository: Repository) -> Iterator[str]:
    yield from messages(fault, report)
    for line in fault.related:
        yield f"See {repository.shown(line.file)}:{line.line}: {line.note}"
    yield from advice(fault.fixes)


def fix_title(fix: Fix) -> str:
    return f"{fix.title} ({fix.proof})" if fix.proof else fix.title


def to_type(fix: Fix) -> str:
    settings = (f"{name}={shlex.quote(value)}" for name, value in (fix.env or {}).items())
    return fix.command or " ".join(settings)


def not_checked(gap: Gap, report: Report) -> str:
    where = f"On {', '.join(gap.targets)}: " if len(gap.targets) < len(report.targets) else ""
    rules = f" Rules: {', '.join(gap.rules)}." if gap.rules else ""
    return f"{where}{gap.reason}{rules}"


def outcome(part: TargetReport) -> str:
    target = part.target
    torch = f" with torch {target.torch.version}" if target.torch else ""
    found = tally(part.findings) or "no findings"
    return f"{part.verdict} on {'virtual ' * target.virtual}{target.name}{torch}: {found}"


def plan_remarks(plan: Plan) -> Iterator[str]:
    if plan.proof:
        yield f"{'Proved' if plan.verified else 'Unproved'}: {plan.proof}"
    yield from (f"Unresolved: {reason}" for reason in plan.unresolved)


def overview(report: Report) -> Iterator[str]:
    """All but the findings and the gaps."""
    yield from map(outcome, report.targets)
    if report.plan:
        yield f"Install plan: {report.plan.command or 'none was found'}"
        yield from plan_remarks(report.plan)
    for section in report.sections:
        yield section.title
        yield from (f"  {label}: {words}" for label, words in section.rows)
    yield from (f"Assumed: {text}" for text in assumptions(report))
