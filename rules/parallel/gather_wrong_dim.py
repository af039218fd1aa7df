from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Rule, Site, Trace, seen
from torchdoctor.facts.lines import located, made, used
from torchdoctor.facts.rule import Weighing
from torchdoctor.rules.shared.findings import distinct, observed_error

ID = "gather-wrong-dim"
_NOT_DIM = "DataParallel's own dim= is no cure unless every input and output has the batch there"


def _check(trace: Trace) -> Iterator[Finding]:
    wrong: list[seen.WrongGather | seen.WrongSplit] = trace.saw(seen.WrongGather, seen.WrongSplit)
    for incident in distinct(wrong, by_cause=True):
        read = Site()
        if isinstance(incident, seen.WrongGather):
            read = incident.used
            message = (
                f"DataParallel joins outputs along dim {incident.dim}, and this one has its batch "
                f"along dim {incident.batch_dim}. It comes out as {incident.got}, and not "
                f"{incident.expected}."
            )
            advice = (
                "Return it batch-first from the wrapped module, and transpose it back "
                f"outside. {_NOT_DIM}"
            )
        elif incident.ran:
            message = (
                f"DataParallel cannot join its replicas' outputs along dim {incident.dim}: "
                f"{incident.error}"
            )
            advice = f"Return only batch-first tensors, each padded to one length. {_NOT_DIM}"
        else:
            message = (
                f"DataParallel splits every input ({incident.inputs}) along dim "
                f"{incident.dim}. The "
                f"module runs on them whole, and fails on the pieces: {incident.error}"
            )
            advice = (
                "Pass every tensor batch-first, and transpose it inside the wrapped "
                f"module. {_NOT_DIM}"
            )
        finding = observed_error(ID, message, incident, advice)
        steps = used(incident.site, "called here"), made(incident.made, "wrapped here"), used(read)
        yield located(replace(finding, raises=False), *steps)


RULE = Rule(
    ID,
    "DataParallel splits or joins a tensor along a dimension that is not its batch.",
    why="Time-major outputs and an RNN's state have their batch second. The gathered "
    "result is held "
    "against the module's own for the whole batch. An output that nothing reads is not flagged.",
    before="def forward(self, x):\n    return self.rnn(x)[0]   # time, batch, features",
    after="def forward(self, x):\n    return self.rnn(x)[0].transpose(0, 1)",
    check=_check,
    weighing=Weighing(shown_on="2xa100"),
    devices=("cuda",),
)
