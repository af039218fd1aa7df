"""What MPS refuses. The words are those of libtorch_cpu.dylib in torch 2.0, 2.4 and 2.9."""

import re
from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from torchdoctor.advice.general import ON_THE_CPU
from torchdoctor.facts import Finding, Fix, TorchBuild
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.knowledge import mps_limits, mps_ops
from torchdoctor.knowledge.mps_limits import Limit
from torchdoctor.rules.build.mps_unavailable import NATIVE_PYTHON
from torchdoctor.rules.model import op_unsupported
from torchdoctor.rules.shared.limits import limit_finding

from .causes import cause, guess, on

SIGNS = Signs()
_RULES = ("dtype-unsupported", "op-limit", "autocast-unsupported")
# Each message, and the rows of the table of limits that give it. The release and macOS choose.
LIMITS = {
    r"doesn't support float64|float64 is not supported on MPS|MPS does not support .{0,30}Double"
    r"|convert Double to the MPS": "float64",
    r"convert ComplexDouble to the MPS": "complex128",
    r"convert Float8\w* to the MPS": "float8",
    r"BFloat16 is not supported on MPS|convert BFloat16 to the MPS": "bfloat16-old-torch",
    r"MPS BFloat16 (?:type )?is (?:only )?supported on MacOS": "bfloat16-old-macos",
    r"convert Complex\w+ to the MPS": "complex-2.0 complex-old-torch",
    r"complex types are (?:only )?supported .{0,15}MacOS|MPS complex tensors": "complex-old-macos",
    r"FFT operations are only supported on MacOS": "fft-old-macos",
    r"unsupported autocast device_?type 'mps'|autocast device_?type must be": "autocast-missing",
    r"In MPS autocast, but the target dtype": "autocast-bfloat16-2.5 autocast-bfloat16-old-macos",
    r"Conv3D is not supported on MPS": "conv3d-old-torch",
    r"Conv3D is only supported on MPS": "conv3d-old-macos",
    r"ConvTranspose 3D is not supported on MPS": "conv-transpose3d",
    r"ConvTranspose 3D with BF16": "conv-transpose3d-half",
    r"Output channels > 65536": "conv-65536-2.5 conv-65536",
    r"Adaptive pool MPS: Input height": "adaptive-pool-mixed",
    r"Adaptive pool MPS": "adaptive-avg-pool-divisible",
    r"LSTM with projections is not currently supported with MPS": "lstm-projections",
    r"MPS does not support dropout": "sdpa-dropout",
    r"Tiling of batch matmul": "bmm-2-32-old-macos",
    r"MPS supports tensors with dimensions": "rank-above-16",
    r"MPS device does not support b?mm for": "integer-mm",
    r"MPS device does not support addmm": "integer-addmm",
    r"MPS device does not support linear": "integer-linear",
    r"MPS does not support cum\w+ op with int64 input\. Support": "cumsum-int64-old-macos",
    r"MPS does not support cumsum op with int64": "cumsum-int64",
    r"only works on floating types on MPS": "isin-integer-old-macos",
    r"does not support trunc_?divide": "trunc-divide-half",
    r"MPS: Unsupported Border": "grid-sample-border",
    r"MPS: Unsupported Bicubic": "grid-sample-bicubic",
    r"sparse_?grad not supported in MPS": "gather-sparse-grad",
}


def _limit(case: LogContext, rows: list[Limit]) -> Iterator[Finding]:
    target, minor = on(case, "mps"), case.minor
    fitting = (row for row in rows if minor and row.holds(minor, target.macos or Version("0")))
    row = next(fitting, rows[0])
    if not (minor and row.holds(minor, Version("0"))):  # the message itself tells the release
        last = row.torch[1] or str(mps_ops.versions()[-1])
        target = replace(target, torch=TorchBuild(last, installed=False))
    advice = row.advice or (
        f"Cast the tensor to {row.instead} before it reaches the device"
        if row.instead
        else "Do this part on the CPU, and move only its real-valued result to the device"
    )
    found = limit_finding(row, f"{row.message}.", case.environment, target, advice)
    # Where macOS is the limit, the torch that lifts it only demands the newer macOS.
    fixes: list[Fix | str] = [fix for fix in found.fixes if not (row.macos_below and fix.command)]
    if not row.macos_below and (later := rows[-1].macos_below) and not row.dtypes:
        fixes.append(f"With a newer torch, macOS must be {later} or newer too")
    yield replace(cause(row.rule, f"{row.message}.", *fixes), evidence={"limit": row.id})
    if row.macos_below == "14.0" and row.dtypes and not (target.macos and target.macos.major < 14):
        message = "An Intel Python under Rosetta makes torch misjudge the macOS version."
        yield guess("mps-unavailable", message, NATIVE_PYTHON)


for _pattern, _ids in LIMITS.items():

    @SIGNS.on(_pattern, loud=_pattern.startswith("In MPS autocast"))
    def _tabled(case: LogContext, _: re.Match[str], ids: str = _ids) -> Iterator[Finding]:
        rows = {row.id: row for rule in _RULES for row in mps_limits.limits(rule)}
        yield from _limit(case, [rows[name] for name in ids.split()])


@SIGNS.on(r"The operator '?([\w:.]{1,99})'? is not current(?:ly)? implemented for the MPS device")
def _missing_op(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    target, name = on(case, "mps"), found[1].removeprefix("aten::")
    # Markdown may have eaten the underscores around a name.
    spellings = (name, f"_{name}", f"{name}_", re.sub(r"^(\w+)", r"__\1__", name))
    name = next((n for n in spellings if n in mps_ops.overloads(n.partition(".")[0])), name)
    base = name.partition(".")[0]
    first = mps_ops.first_native(name, case.minor or Version("0"))
    op = f"aten::{mps_ops.error_name(name)}" if mps_ops.overloads(base) else found[1]
    finding = op_unsupported.no_kernel(case.environment, target, op, base.strip("_"), first)
    yield replace(finding, confidence="observed")


@SIGNS.on(r"derivative for (?:aten::)?(\w{1,99}) is not implemented")
def _no_derivative(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    if re.fullmatch(r"(?:mps_?)?linear_?backward", found[1]):
        finding = op_unsupported.no_second_derivative(case.environment, on(case, "mps"))
        yield cause(finding.rule, finding.message, *finding.fixes, ON_THE_CPU)
    elif re.search("attention", found[1]):
        message = "The fused attention kernels have no second derivative."
        yield cause("op-unsupported", message, "Run it under sdpa_kernel(SDPBackend.MATH)")
    elif re.search("mps|cudnn|backward", found[1]):
        message = f"This device's {found[1]} has no derivative."
        yield cause("op-unsupported", message, ON_THE_CPU)


@SIGNS.on(
    r"'([\w:.]{1,99})' is not currently supported on the MPS backend and will fall", loud=True
)
def _fell_back(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    yield replace(op_unsupported.falls_back(found[1], case.target), confidence="observed")


@SIGNS.on(
    r"to the MPS backend but it does not have support"
    r"|MPS(?: device)?:? (?:\w+ op )?does(?: not|n't) support"
    r"|(?:not|only) (?:yet |currently )?(?:supported|implemented) (?:yet )?(?:on|in|with|for|at"
    r"|by) (?:the )?MPS|MPS.{0,80}(?:natively starting from|on MacOS 13)"
    r"|Unsupported Nearest interpolation|on mps works only|Device type MPS is not supported"
    r"|\[MPS\w+ init|MPS: Unsupported|MPSGr?aph does not support"
    r"|/MPS\w+\.mm:\d+: failed assertion|mpsFileLoc|'mps\.\w+' op "
    r"|Unsupported type byte size: \w+|Failed to create function state object for"
    r"|Undefined type (?:Complex|Float8|BFloat)|not (?:yet )?supported for complex"
    r"|doesn't support complex types"
)
def _other_limit(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.says("Falling back|fall back|casting it") or (
        case.target.kind != "mps"
        and case.says("supported for complex")
        and not case.says("mps|yet")
    ):
        return
    update = ["Update macOS and torch: each release lifts some of these limits"]
    dtype = case.says(
        r"dtype|type byte|Undefined type|int64|non-float|complex|half|float\d|bf16|[<x]f16"
        r"|element type|data ?type"
    )
    advice = "Change the arguments that the message names, or run this step on the CPU"
    limit = cause("op-limit", "MPS has this op, but not for these arguments.", advice, *update)
    if dtype is None:
        yield limit
        return
    advice = "Cast the tensor to float32 before it reaches the device"
    yield cause("dtype-unsupported", "MPS does not take this dtype here.", advice, *update)
    yield guess("op-limit", "Only this op refuses it.", ON_THE_CPU)


@SIGNS.on(r"view size is not compatible with input tensor's size and stride")
def _view_in_backward(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.environment.platform.is_mac and case.ran("run_backward"):
        message = "A backward kernel of MPS cannot take a permuted or channels-last tensor."
        yield guess("op-limit", message, "Call .contiguous() after permute or transpose")
