"""Example inputs: their descriptions, and the tensors made from them."""

from __future__ import annotations

import inspect
import re
from typing import Any, Sequence

import torch

from ..protocol.rehearsal import FLOAT, Spec

VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
LENGTHS = re.compile(r"(^|_)(len|lens|lengths?)$")
_MASK, _IGNORED = re.compile(r"mask"), re.compile(r"pad|src_mask|tgt_mask|attn_mask|memory_mask")


def has_guessed_size(spec: Spec, specs: Sequence[Spec]) -> bool:
    """A mask or a list of lengths has no size of its own: it follows the input that was given."""
    if spec.given or not spec.shape:
        return False
    leading = {other.shape[: len(spec.shape)] for other in specs if other.given and other.shape}
    return not (spec.shape in leading and (_MASK.search(spec.name) or LENGTHS.search(spec.name)))


def spec_of(name: str, example: Any) -> Spec:
    """Describes an input that was handed over."""
    if not isinstance(example, torch.Tensor):
        is_plain = example is None or type(example) in (bool, int, float)
        return Spec(name, None, value=example if is_plain else type(example).__name__, given=True)
    dtype = FLOAT if example.dtype is torch.float32 else str(example.dtype).partition(".")[2]
    form = "" if example.layout is torch.strided else "sparse"
    return Spec(name, tuple(example.shape), dtype, given=True, form=form)


def make_tensor(spec: Spec, model: Any, specs: Sequence[Spec]) -> Any:
    """On the CPU. The values are dull on purpose: they must pass a log, an index or an assert."""
    floats = (t.dtype for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
    own = next(floats, torch.float32) if list(model.parameters()) else torch.float32
    dtype = own if spec.dtype == FLOAT else getattr(torch, spec.dtype)
    shape, cpu = spec.shape or (), {"device": "cpu"}
    if spec.form == "sparse":
        return torch.ones(shape, dtype=dtype, **cpu).to_sparse()
    if spec.form == "detections":  # as torchvision's detectors have made usual
        box, label = torch.tensor([[1, 1, 9, 9]], dtype=dtype, **cpu), torch.ones(1, **cpu).long()
        return [{"boxes": box.clone(), "labels": label.clone()} for _ in range(shape[0])]
    if _MASK.search(spec.name) or dtype is torch.bool:
        return torch.full(shape, int(not _IGNORED.search(spec.name)), dtype=dtype, **cpu)
    if dtype.is_floating_point or dtype.is_complex:
        return (torch.rand(shape, **cpu) * 0.8 + 0.1).to(dtype)
    if LENGTHS.search(spec.name):
        longest = (specs[0].shape or (1, 1))[1:2] or (1,)
        return torch.full(shape, longest[0], dtype=dtype, **cpu)
    if spec.name.endswith("input_ids") and shape:
        return _token_ids(model, shape).to(dtype)
    tables = [m.num_embeddings for m in model.modules() if hasattr(m, "num_embeddings")]
    return torch.randint(min([2, *tables]), shape, dtype=dtype, **cpu)


def _token_ids(model: Any, shape: tuple[int, ...]) -> Any:
    config = getattr(model, "config", None)
    size = getattr(config, "vocab_size", None) or 2
    ids = torch.randint(min(4, size - 1), min(size, 8), shape, device="cpu")
    end = getattr(config, "eos_token_id", None)
    if isinstance(end, int) and end < size:  # classifiers read the sequence at its end token
        ids[ids == end] = max(end - 1, 0)
        ids[..., -1] = end
    return ids


def call_with(model: Any, values: dict[str, Any]) -> Any:
    """`values` go by the names of their specs."""
    arguments: dict[str, Any] = {}
    for name, value in values.items():
        parameter, _, key = name.partition(".")
        if key:
            arguments.setdefault(parameter, {})[key] = value
        else:
            arguments[parameter] = value
    # Hooks and wrappers expect the leading arguments by position.
    positional = []
    for name, declared in forward_parameters(model).items():
        if name not in arguments or declared.kind is declared.KEYWORD_ONLY:
            break
        positional.append(arguments.pop(name))
    positional += [arguments.pop(name) for name in list(arguments) if name.startswith("*")]
    return model(*positional, **arguments)


def forward_parameters(model: Any) -> dict[str, inspect.Parameter]:
    """Of the wrapped module, where `forward(*args, **kwargs)` only passes them on."""
    try:
        declared = dict(inspect.signature(model.forward).parameters)
    except (TypeError, ValueError, RuntimeError):
        return {}
    children = list(model.children())
    if declared and all(p.kind in VARIADIC for p in declared.values()) and len(children) == 1:
        return forward_parameters(children[0])
    return declared
