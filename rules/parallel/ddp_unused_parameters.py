from collections.abc import Iterator

from torchdoctor.facts import Finding, Rule, Trace, seen
from torchdoctor.facts.lines import located, made
from torchdoctor.rules.shared.findings import distinct, observed_error

ID = "ddp-unused-parameters"
_MOST_NAMES = 6


def _check(trace: Trace) -> Iterator[Finding]:
    for incident in distinct(trace.saw(seen.DdpUnused)):
        names = incident.names
        listed = ", ".join(names[:_MOST_NAMES]) + " and more" * (len(names) > _MOST_NAMES)
        finding = observed_error(
            ID,
            f"DDP waits for a gradient of every parameter, and {listed or 'some'} got none. "
            "The next step fails.",
            incident,
            "Remove what is not used, or freeze it with requires_grad_(False) before wrapping",
            "Pass find_unused_parameters=True, which costs some time at every step",
        )
        layer = made(incident.made, "the unused layer is made here")
        yield located(finding, layer, made(incident.site, "wrapped here"))


RULE = Rule(
    ID,
    "Some parameters of a DistributedDataParallel model take no part in the loss.",
    why='The real DDP is run, and stops with "Expected to have finished reduction in the prior '
    'iteration". The parameters are named.',
    before="self.spare = nn.Linear(8, 8)   # forward never calls it",
    after="self.spare = nn.Linear(8, 8).requires_grad_(False)",
    check=_check,
    patcher="torchdoctor.rules.patches.parallel:find_unused",
    needs_command=True,
)
