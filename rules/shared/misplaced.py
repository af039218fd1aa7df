"""Tensors that are on the wrong device although no two meet in one op."""

from collections.abc import Iterator

from torchdoctor.facts import Finding, Incident, Trace, seen
from torchdoctor.facts.lines import moved, used

from .findings import distinct, observed_error, raised


def misplaced(rule: str, trace: Trace) -> Iterator[Finding]:
    """Arguments that must stay on the CPU, and modules that a wrapper wants elsewhere."""
    words: dict[type[Incident], tuple[str, str]] = {
        seen.MustBeCpu: (
            "'{argument}' of {call} must be on the CPU, and is on {found}.",
            "Leave it on the CPU, or add .cpu(). "
            "A data set that is on the GPU needs pin_memory=False",
        ),
        seen.NcclOnCpu: (
            "{call} is given a CPU tensor, and nccl takes only CUDA tensors.",
            "Move it to this rank's GPU first",
        ),
        seen.WrappedElsewhere: (
            "{wrapper} needs its module on {expected}, and it is on {found}.",
            "Move the model to the wrapper's first device: model.to(device_ids[0])",
        ),
    }
    for incident in distinct(trace.saw(*words)):
        message, advice = words[type(incident)]
        finding = observed_error(rule, message.format_map(incident.evidence), incident, advice)
        steps = used(incident.site, "needed here"), moved(incident.made, "put on its device here")
        yield raised(finding, "RuntimeError", *steps)
