from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Frame, Rule, Site, Trace
from torchdoctor.rules.shared.findings import distinct, located, observed_error

ID = "gather-wrong-dim"
_NOT_DIM = "DataParallel's own dim= is no cure unless every input and output has the batch there"


def check(trace: Trace) -> Iterator[Finding]:
    for incident in distinct(trace.saw("wrong_gather", "wrong_split"), by_cause=True):
        found = dict(incident.details)
        used = Site(tuple(Frame(*frame) for frame in found.pop("used", ())))
        if incident.kind == "wrong_gather":
            message = (
                f"DataParallel joins outputs along dim {found['dim']}, and this one has its batch "
                f"along dim {found['batch_dim']}. It comes out as {found['got']}, and not "
                f"{found['expected']}."
            )
            advice = (
                "Return it batch-first from the wrapped module, and transpose it back "
                f"outside. {_NOT_DIM}"
            )
        elif found["ran"]:
            message = (
                f"DataParallel cannot join its replicas' outputs along dim {found['dim']}: "
                f"{found['error']}"
            )
            advice = f"Return only batch-first tensors, each padded to one length. {_NOT_DIM}"
        else:
            message = (
                f"DataParallel splits every input ({found['inputs']}) along dim "
                f"{found['dim']}. The "
                f"module runs on them whole, and fails on the pieces: {found['error']}"
            )
            advice = (
                "Pass every tensor batch-first, and transpose it inside the wrapped "
                f"module. {_NOT_DIM}"
            )
        finding = observed_error(ID, message, replace(incident, details=found), advice)
        steps = (incident.site, "called here"), (incident.made, "wrapped here"), (used, "used here")
        yield located(replace(finding, raises=False), *steps)


RULE = Rule(
    ID,
    "DataParallel splits or joins a tensor along a dimension that is not its batch.",
    why="Time-major outputs and an RNN's state have their batch second. The gathered "
    "result is held "
    "against the module's own for the whole batch. An output that nothing reads is not flagged.",
    before="def forward(self, x):\n    return self.rnn(x)[0]   # time, batch, features",
    after="def forward(self, x):\n    return self.rnn(x)[0].transpose(0, 1)",
    check=check,
    devices=("cuda",),
)
