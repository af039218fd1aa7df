from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Fix, Rule, Target, Trace, seen
from torchdoctor.facts.lines import located, used
from torchdoctor.knowledge.kernels import FLATTENS_REPLICAS
from torchdoctor.rules.shared.findings import distinct

ID = "rnn-not-flattened"


def _check(target: Target, trace: Trace) -> Iterator[Finding]:
    old = bool(target.torch and target.torch.minor < FLATTENS_REPLICAS)
    for incident in distinct(rnn for rnn in trace.saw(seen.RnnScattered) if old or not rnn.replica):
        finding = scattered(incident.layer, "a replica" if incident.replica else "a copy")
        yield located(
            replace(finding, evidence=incident.evidence), used(incident.site, "runs here")
        )


def scattered(layer: str, cause: str) -> Finding:
    """`cause` is what the layer is, such as a copy."""
    message = (
        f"This {layer} is {cause}, whose weights are not in one block. cuDNN compacts them at "
        "every call, which costs time and memory."
    )
    fix = Fix("advice", "Call its flatten_parameters() before it runs")
    return Finding(ID, "warning", "derived", message, fixes=(fix,))


RULE = Rule(
    ID,
    "An RNN's weights are not in the one block that cuDNN wants.",
    why="A deep copy on the GPU scatters them. So does DataParallel before torch 2.0; from then on "
    "a replica flattens its own.",
    before="target = copy.deepcopy(model)",
    after="target = copy.deepcopy(model)\ntarget.rnn.flatten_parameters()",
    check=_check,
    devices=("cuda",),
)
