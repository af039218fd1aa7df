from collections.abc import Iterator

from torchdoctor.facts import Finding, Fix, Rule, Target, Trace
from torchdoctor.rules.shared.findings import grouped, line_of, located, unless_caught

ID = "numpy-on-device"


def check(target: Target, trace: Trace) -> Iterator[Finding]:
    for use, *_ in grouped(trace.numpy_uses, lambda use: line_of(use.site)):
        how = "NumPy is handed" if use.implicit else ".numpy() is called on"
        finding = Finding(
            ID,
            "error",
            "observed",
            f"{how} a tensor that is on {target.device}, where NumPy cannot read it.",
            evidence={"device": target.device},
            fixes=(Fix("advice", "Copy it to the host first: tensor.detach().cpu().numpy()"),),
            raises=True,
        )
        yield located(unless_caught(finding, use.site, "TypeError"), (use.site, "converted here"))


RULE = Rule(
    ID,
    "A tensor on the device is handed to NumPy.",
    why="NumPy reads host memory only. The same line works on the CPU, so it passes every test "
    "that has no GPU.",
    before="scores = logits.detach().numpy()",
    after="scores = logits.detach().cpu().numpy()",
    check=check,
    devices=("cuda", "mps"),
)
