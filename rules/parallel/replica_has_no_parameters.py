from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Rule, Trace, seen
from torchdoctor.facts.lines import located, used
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.findings import distinct, observed_error

ID = "replica-has-no-parameters"


def _check(trace: Trace) -> Iterator[Finding]:
    incidents = sorted(trace.saw(seen.ReplicaParameters), key=lambda asked: not asked.raised)
    for incident in distinct(incidents):
        raised = incident.raised
        effect = "so taking its first item raises" if raised else "so this sees no weights"
        message = f"In a replica of DataParallel, parameters() is empty, {effect}."
        advice = "Take the device and dtype from an input or from one weight, as in x.device"
        other = "Use DistributedDataParallel, which makes no replicas"
        finding = observed_error(ID, message, incident, advice, other)
        if not raised:
            finding = replace(finding, severity="warning", raises=False)
        yield located(finding, used(incident.site, "asked for here"))


RULE = Rule(
    ID,
    "forward asks for parameters(), which a replica of DataParallel does not have.",
    why="A replica's weights are plain attributes. `next(self.parameters())` raises StopIteration, "
    "and a sum over them is silently zero.",
    before="device = next(self.parameters()).device",
    after="device = x.device",
    check=_check,
    weighing=Weighing(shown_on="2xa100"),
    patcher="torchdoctor.rules.patches.parallel:device_from_input",
    devices=("cuda",),
)
