from collections.abc import Iterator

from torchdoctor.facts import Finding, Rule, Trace, seen
from torchdoctor.facts.lines import grouped, located, made, used
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.findings import line_of, observed_error

ID = "gather-loss-not-scalar"


def _check(trace: Trace) -> Iterator[Finding]:
    for group in grouped(trace.saw(seen.LossVector), lambda incident: line_of(incident.made)):
        first = group[0]
        values = (
            f"Behind DataParallel this loss has one value for each of {first.count or 'the'} GPUs"
        )
        message = f"{values}, and {first.use}() needs a single number."
        finding = observed_error(ID, message, first, "Reduce it first: loss = loss.mean()")
        uses = (used(use.site, "taken for a number here") for use in group)
        yield located(finding, made(first.made, "gathered here"), *uses)


RULE = Rule(
    ID,
    "A loss that DataParallel has gathered is used as if it were one number.",
    why="A model that returns its loss gives one for each GPU. backward() then fails "
    'with "grad can '
    'be implicitly created only for scalar outputs".',
    before="loss = model(images, labels)",
    after="loss = model(images, labels).mean()",
    check=_check,
    weighing=Weighing(shown_on="2xa100"),
    patcher="torchdoctor.rules.patches.parallel:reduce_loss",
    devices=("cuda",),
)
