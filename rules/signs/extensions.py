"""What torchvision, torchaudio and extensions say of a torch that is not theirs."""

import re
from collections.abc import Iterator

from torchdoctor.facts import Finding, Fix
from torchdoctor.facts.sign import LogContext, Signs

from .causes import cause
from .fixes import companion_fault, extension_fault
from .native import owner_of

SIGNS = Signs()
_EXTENSION_WORDS = {
    "flash_?attn|FlashAttention": "flash-attn",
    "xformers": "xformers",
    "bitsandbytes|CUDA Setup": "bitsandbytes",
    "torchcodec": "torchcodec",
    "mmcv": "mmcv",
    "triton": "triton",
    "vllm|_C'": "vllm",
}


@SIGNS.on(
    r"Failed to load image Python extension: .{0,400}?(?:undefined symbol|Symbol not found"
    r"|lib(?:torch|c10|cudart))",
    loud=True,
    leads_to="torchvision|image::",
)
@SIGNS.on(
    r"operator torch(?:vision|audio)::\w+ does not exist"
    r"|No such operator (?:torchvision|image|torchaudio)::|object has no attribute nms"
    r"|Couldn't load custom C\+\+ ops"
    r"|Could not run 'torch(?:vision|audio)::\w+' with arguments from the 'CUDA'"
    r"|PyTorch and torch(?:vision|audio) were compiled with different"
    r"|partially initialized module 'torch(?:vision|audio)'.{0,300}(?:'extension'|'lib')"
    r"|'_?OpNamespace' '?_?(?:torchvision|torchaudio|image)'? object has no"
    r"|torchvision==[\d.]+ is incompatible with torch"
)
def _companion_fails(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    yield companion_fault(case, "torchaudio" if case.says("torchaudio") else "torchvision")


@SIGNS.on(
    r"torch(vision|audio|text) [\w.+]{1,30} requires torch==.{0,40}but you",
    loud=True,
    leads_to=r"torch(?:vision|audio|text)",
)
def _pip_warned(case: LogContext, found: re.Match[str]) -> Iterator[Finding]:
    yield companion_fault(case, f"torch{found[1].lower()}")


@SIGNS.on(
    r"Please reinstall xformers|xFormers can't load C\+\+/CUDA"
    r"|bitsandbytes was compiled without GPU support"
    r"|Skipping import of cpp extensions due to incompatible torch",
    loud=True,
    leads_to=(
        r"(?i)xformers|memory_?efficient_?attention|bitsandbytes|cquantize|cadam|cget_|torchao"
    ),
)
@SIGNS.on(
    r"No operator found for memory_?efficient_?attention.{0,900}(?:wasn't buil|operator wasn)"
    r"|CUDA Setup failed|libbitsandbytes\w*\.(?:so|dll)|bitsandbytes.{0,40}binary not found"
    r"|Could not load libtorchcodec|Cannot find a working triton|TritonMissing"
    r"|No module named '?(?:flash_?attn_?(?:2_?)?cuda|mmcv\._?ext|vllm\._?C|xformers\._?C)"
    r"|Requires Flash-Attention version|'_?OpNamespace' '_\w*C\w*' object has no attribute"
    r"|(?:from|module|named) 'triton\.[\w.]+'|module 'triton' has no"
    r"|detected CUDA version \(.{1,9}\) mismatches the version"
    r"|Installed CUDA version \S+ does not match"
    r"|PyTorch and \w+ were compiled with different CUDA"
    r"|Cuda extensions are being compiled with a"
    r"|(?:Not compiled with|is not compiled with) (?:GPU|CUDA) support"
    r"|implementation for device cuda:\d not found"
)
def _extension_fails(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    if case.says("detected CUDA version|Installed CUDA version|are being compiled"):
        advice = (
            "Point CUDA_HOME at a toolkit of torch's CUDA version, or install the torch for this "
            "toolkit"
        )
        message = "The extension is being compiled with another CUDA than torch was."
        yield cause("extension-mismatch", message, advice)
        return
    named = (name for words, name in _EXTENSION_WORDS.items() if case.says(words))
    name = next(named, None) or owner_of(case) or "The extension"
    if name != "triton":
        yield extension_fault(case, name)
    elif case.packages[:1] in ([], ["torch"], ["triton"]) and not case.says(r"'triton\.ops"):
        yield cause(
            "extension-mismatch",
            "Each torch compiles with one series of triton, and that one is not installed.",
            "Install the triton that this torch pins (triton-windows of that series, on Windows)",
            Fix("env", "Do without torch.compile", env={"TORCHDYNAMO_DISABLE": "1"}),
            packages=("triton", "torch"),
        )
