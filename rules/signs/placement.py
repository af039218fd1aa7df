"""Tensors that are on the wrong device, and a program that does not use the right one."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import Finding, Mismatch, seen
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.rules.placement import device_mismatch, numpy_on_device

from .causes import as_if, asked, cause, guess

SIGNS = Signs()
_ID = "device-mismatch"
_DEVICE = r"\b(?:cuda|mps|cpu|xpu|meta)(?::\d+)?\b"


@SIGNS.on(r"can't convert (?:(cuda|mps|xpu)(?::\d+)? device type|CUDA) tensor to numpy")
def _numpy(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    yield numpy_on_device.unreadable(found[1] or "cuda", implicit=True)


@SIGNS.on(
    r"'lengths' argument should be a 1D CPU|cannot pin '?torch\.(?:cuda|mps)"
    r"|RNG state must be a torch\.Byte"
)
def _must_be_cpu(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    words = {"lengths": ("pack_padded_sequence", "lengths"), "pin": ("pin_memory", "self")}
    call, argument = next((words[w] for w in words if case.says(w)), ("set_rng_state", "new_state"))
    yield as_if(case, device_mismatch.RULE, seen.MustBeCpu(argument=argument, call=call))


@SIGNS.on(r"Tensors must be CUDA and dense|No backend type associated with device type cpu")
def _nccl_on_cpu(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    yield as_if(case, device_mismatch.RULE, seen.NcclOnCpu())


@SIGNS.on(
    r"module must have its parameters and buffers on device (\S{1,12}).{0,60}device: (\S{1,12})"
    r"|DistributedDataParallel device_?ids and output_?device arguments only work"
)
def _wrapped_elsewhere(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    incident = seen.WrappedElsewhere()
    if found[1]:
        incident = replace(incident, expected=found[1], found=found[2])
    yield as_if(case, device_mismatch.RULE, incident)


@SIGNS.on(
    r"Expected all tensors to be on the same|Placeholder storage has not been allocated"
    r"|(?:must|should|to|not|are) (?:all )?(?:be )?(?:located )?(?:on|at) the same (?:device"
    r"|GPU)|but expected on mps|indices should be either on cpu"
    r"|Expected a '\w+' device type for generator"
    r"|(?:Input|weight) type \((?:torch\.)?(?:cuda|mps)[\w.]*\) and \w+ type \((?:torch\.(?!cuda"
    r"|mps)|CPU)|(?:Input|weight) type \((?:torch\.(?!cuda|mps)"
    r"|CPU)[\w.]*\) and \w+ type \((?:torch\.)?(?:cuda|mps)|Expected object of (?:backend"
    r"|device type) \w+ but got|is on CPU, but expected (?:it|them) to be on GPU"
    r"|Expected object of type \S*torch\.(?:cuda\.(\w+) but found type \S*torch\.\1"
    r"|(\w+) but found type \S*torch\.cuda\.\2)|arguments are located on different GPUs"
    r"|expected (?:device|backend) \S+ (?:and dtype \w+ )?but got (?:device|backend)"
    r"|Passed CPU tensor to MPS op|Tensor is not on the MPS device"
    r"|Expected a MPS device, but got"
    r"|Tensor on device \S+ is not on the expected device"
    r"|Cannot generate a \w+ tensor from a generator of type"
    r"|cannot be accessed from Triton \(cpu tensor|must be (?:a CUDA tensor|on CUDA)"
    r"|Expected \w+\.is_?cuda\(\) to be true|to have the same device as tensor"
    r"|state_?steps should not be CUDA tensors|found two different devices"
    r"|Expected tensor to have (?:CPU|CUDA) Backend"
    r"|Attempted to set the storage of a tensor on device|Tensors of the same index must be on"
    r"|input\(device=.{1,12}\) and weight\(device="
)
def _mismatch(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    devices = list(dict.fromkeys(re.findall(_DEVICE, case.complaint.message[:300].lower())))
    kind = Mismatch(
        "",
        "",
        "",
        case.complaint.site,
        generator=bool(case.says("generator")),
        by_optimizer=case.ran(r"torch[/\\]optim[/\\](?!optimizer|lr_sch)")
        and not case.ran("closure"),
    )
    [judged] = asked(case, device_mismatch.RULE, mismatches=(kind,))
    where = " and ".join(devices[:2]) if len(devices) > 1 else "two devices"
    hints = []
    if case.says("replica") or case.ran("parallel_apply"):
        hints = ["Under DataParallel, name no device in forward: each replica has its own"]
    elif not (kind.generator or kind.by_optimizer):
        hints = [
            "If it is an attribute of a module, register it with register_buffer, and hold layers "
            "in nn.ModuleList. If it is the model or a batch, add .to(device)"
        ]
    yield cause(_ID, f"Tensors on {where} meet in one op.", *judged.fixes, *hints)


SIGNS.means(
    r"GPU available but not used|MPS available but not used"
    r"|GPU available: True(?: \(\w+\))?, used: False",
    "target-unused",
    "The machine has a GPU, and the program runs on the CPU.",
    'Choose the GPU with the program\'s own flag. In Lightning that is accelerator="auto"',
    loud=True,
)
SIGNS.means(
    r"Expected a cuda device, but got|invalid type: 'torch\.mps\."
    r"|restore data location of .{0,60}tagged with mps",
    "device-hardcoded",
    "The code takes one kind of device for granted, and has another.",
    "Call torch.cuda only for a CUDA device, and write x.to(device, dtype) in place of "
    "x.type(name)",
)
SIGNS.suggests(
    r"Mismatched Tensor types in NNPack",
    guess(
        _ID,
        "A convolution's input is on the CPU, and its weight is not.",
        "Make the tensor with device=, or register it as a buffer",
    ),
)
