"""A device that the target lacks, and NumPy on one that it has."""

from collections.abc import Iterator

from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.source import Sighting

from ._judging import Case

_AVAILABLE = {"cuda": "torch.cuda.is_available()", "mps": "torch.backends.mps.is_available()"}


def lacked(case: Case) -> list[Sighting]:
    return [s for s in case.source.saw("device") if s.subject.partition(":")[0] != case.target.kind]


def hardcoded(case: Case) -> Iterator[Finding]:
    for group in case.grouped(lacked(case)):
        device, through = group[0].subject, group[0].details.get("through")
        guard = _AVAILABLE[device.partition(":")[0]]
        asks = f"{through} needs {device}" if through else f"This line asks for {device}"
        advice = (
            "Follow a tensor that is already there, with .to(x.device) or device=x.device, or "
            f'choose the device once: "{device}" if {guard} else "cpu"'
        )
        if through:
            advice = (
                f'Use "gloo" unless {guard}' if through == "nccl" else f"Call it only if {guard}"
            )
        finding = Finding(
            "device-hardcoded",
            "error",
            "derived",
            f"{asks}, and the target is {case.target.name}.",
            evidence={"device": device},
            fixes=(Fix("advice", advice),),
            raises=True,
        )
        yield case.located(finding, group, f"{device} is used here")


def ordinal(case: Case) -> Iterator[Finding]:
    count = len(case.target.gpus)
    beyond = (
        sighting
        for sighting in case.source.saw("device")
        if sighting.subject.startswith("cuda:") and 0 < count <= int(sighting.subject[5:])
    )
    for group in case.grouped(beyond):
        device, gpus = group[0].subject, "one GPU" if count == 1 else f"{count} GPUs"
        advice = (
            "Take the device from an input, as in .to(x.device), or test torch.cuda.device_count()"
        )
        finding = Finding(
            "device-ordinal",
            "error",
            "derived",
            f"This line asks for {device}, and the target has {gpus}.",
            evidence={"device": device, "gpus": count},
            fixes=(Fix("advice", advice),),
            raises=True,
        )
        yield case.located(finding, group, "used here")


def numpy_on_device(case: Case) -> Iterator[Finding]:
    for group in case.grouped(case.source.saw("numpy")):
        device = case.target.device
        finding = Finding(
            "numpy-on-device",
            "error",
            "derived",
            f".numpy() is called on a tensor that is on {device}, where NumPy cannot read it.",
            evidence={"device": device},
            fixes=(Fix("advice", "Copy it to the host first: tensor.detach().cpu().numpy()"),),
            raises=True,
        )
        yield case.located(finding, group, "converted here")
