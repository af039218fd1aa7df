import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from torchdoctor.facts import Finding, Fix, Rule, Target, Trace
from torchdoctor.rules.shared.findings import grouped, line_of, located, unless_caught

ID = "device-hardcoded"
_FIX = Fix(
    "advice",
    "In forward, follow an input: .to(x.device), or device=x.device. In __init__, leave the "
    "device out and register tensors as buffers, so that model.to(device) moves them",
)


def check(target: Target, trace: Trace) -> Iterator[Finding]:
    # A CUDA index that is too high belongs to device-ordinal.
    requests = [r for r in trace.device_requests if not (target.kind == "cuda" == r.device[:4])]
    for request, *others in grouped(
        requests, lambda request: line_of(request.made or request.site)
    ):
        finding = Finding(
            ID,
            "error",
            "observed",
            f"This line asks for {request.device}, and the target is {target.name}.",
            evidence={"device": request.device},
            fixes=(*_flags_that_ask(request.device, trace.command, target), _FIX),
            raises=True,
        )
        finding = unless_caught(finding, request.site, "AssertionError", "RuntimeError")
        uses = ((use.site, f"{use.device} is used here") for use in (request, *others))
        yield located(finding, (request.made, "named here"), *uses)


def _flags_that_ask(device: str, command: Sequence[str], target: Target) -> Iterator[Fix]:
    kind, _, index = device.partition(":")
    words = [part for word in command for part in word.split("=", 1)]
    for flag, value in pairwise(words):
        numbered = re.search("gpu|cuda|dev", flag, re.IGNORECASE) and (index or "0") in value.split(
            ","
        )
        if flag.startswith("-") and (value.partition(":")[0] == kind or numbered):
            title = (
                f"{flag} {value} means {kind}. Give that flag the value that makes the program "
                f'choose {target.kind}: often {target.kind}, or an empty "" for a list of GPUs'
            )
            yield Fix("advice", title)


RULE = Rule(
    ID,
    "The code names a kind of device that the target lacks.",
    why='`.cuda()` fails on a Mac with "Torch not compiled with CUDA enabled", which sends people '
    "looking for a CUDA build that does not exist. Code behind an availability test is fine.",
    before="noise = torch.randn(x.shape).cuda()",
    after="noise = torch.randn(x.shape, device=x.device)",
    check=check,
)
