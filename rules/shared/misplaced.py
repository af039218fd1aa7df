"""Tensors that are on the wrong device although no two meet in one op."""

from collections.abc import Iterator

from torchdoctor.facts import Finding, Trace

from .findings import distinct, located, observed_error, unless_caught

_WORDS = {
    "must_be_cpu": (
        "'{argument}' of {call} must be on the CPU, and is on {found}.",
        "Leave it on the CPU, or add .cpu(). A data set that is on the GPU needs pin_memory=False",
    ),
    "nccl_on_cpu": (
        "{call} is given a CPU tensor, and nccl takes only CUDA tensors.",
        "Move it to this rank's GPU first",
    ),
    "wrapped_elsewhere": (
        "{wrapper} needs its module on {expected}, and it is on {found}.",
        "Move the model to the wrapper's first device: model.to(device_ids[0])",
    ),
}


def misplaced(rule: str, trace: Trace) -> Iterator[Finding]:
    for incident in distinct(trace.saw(*_WORDS)):
        message, advice = _WORDS[incident.kind]
        finding = observed_error(rule, message.format_map(incident.details), incident, advice)
        finding = unless_caught(finding, incident.site, "RuntimeError")
        yield located(
            finding, (incident.site, "needed here"), (incident.made, "put on its device here")
        )
