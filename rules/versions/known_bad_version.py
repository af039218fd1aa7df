from collections.abc import Iterator

from torchdoctor.facts import Environment, Finding, Rule, Skipped, Target, Trace
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.imports import import_findings
from torchdoctor.rules.shared.pairs import pair_findings

ID = "known-bad-version"


def _check(
    environment: Environment, target: Target, trace: Trace | None = None
) -> Iterator[Finding | Skipped]:
    yield from pair_findings(ID, environment, target, trace)
    yield from import_findings(ID, environment, trace)
    if environment.deep and environment.probe and environment.probe.failure:
        yield Skipped(ID, "--deep imported no library, since torch itself fails.", blocking=True)


RULE = Rule(
    ID,
    "Installed versions meet every declared pin, and are known to fail.",
    why="`pip check` cannot see these. A pair that breaks import, model loading or the Trainer is "
    "an error. One that breaks a side feature, or whose range rests on reports alone, is a "
    "warning. If the rehearsed model never imports the package, it is a note. `--deep` finds the "
    "pairs that the table lacks.",
    before="transformers==4.42.3   # its Trainer picks the CPU on a Mac",
    after="transformers>=4.43",
    check=_check,
    weighing=Weighing(stands_beside_others=True),
    language="text",
)
