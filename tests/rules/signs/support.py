"""Explains a text in this process."""

from torchdoctor.collect.log import parse_log
from torchdoctor.collect.log.excerpt import Excerpt
from torchdoctor.collect.recorded.pasted import read_pasted
from torchdoctor.commands.explain import of_log
from torchdoctor.commands.pipeline import diagnose
from torchdoctor.commands.request import Request

SITE = "/home/me/env/lib/python3.11/site-packages"
FLOAT64 = "TypeError: Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64. Please use float32 instead."
MISMATCH = "RuntimeError: Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!"
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PROGRESS = "epoch 3 step 120 loss 0.4312 lr 0.0001\n"


def parsed(text, block=2**20):
    excerpt = Excerpt()
    for start in range(0, len(text), block):
        excerpt.add(text[start : start + block])
    return parse_log(excerpt, "log")


def explained(text, env=None, **request):
    asked = Request(**request)
    collected = of_log(asked, parsed(text), env and read_pasted(env, "env"))
    return diagnose(asked, print, lambda _: collected)


def findings(text, env=None, **request):
    return explained(text, env, **request).targets[0].findings


def rules(text, env=None):
    return [finding.rule for finding in findings(text, env)]


def remedies(finding):
    return " ".join(f"{fix.title} {fix.command} {fix.env}" for fix in finding.fixes)


def traceback(error, *frames, home="/home/me"):
    """A frame is "file:function:code". Its file is in site-packages unless it has no folder."""
    lines = ["Traceback (most recent call last):"]
    for number, frame in enumerate(("train.py:<module>:run()", *frames), 10):
        file, function, code = frame.split(":", 2)
        path = f"{SITE}/{file}" if "/" in file else f"/home/me/{file}"
        path = path.replace("/home/me", home)
        path = path.replace("/", "\\") if ":" in home else path
        lines += [f'  File "{path}", line {number}, in {function}', f"    {code}"]
    return "\n".join([*lines, error, ""])
