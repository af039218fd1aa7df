"""Asks torch's meta kernels what an op would return, once for each set of shapes."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Callable, Iterator

import torch

from ..kernels import call_op, facts_of
from .hollow import Layout


class NoLayout(Exception):
    """The meta kernel is missing or refused the arguments. Its error is the cause."""


class _Number:
    """As a key, since 1, 1.0 and True are equal and give different dtypes."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Number) and repr(self.value) == repr(other.value)


def result_layouts(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The op's result, with a Layout for each tensor. An argument may be a Layout too."""
    try:
        named = tuple((name, _key(value)) for name, value in kwargs.items())
        return _ask(op, _key(args), named, torch.get_default_dtype())
    except Exception as error:
        raise NoLayout from error


def each_layout(result: Any) -> Iterator[Layout]:
    """Through nested lists and tuples."""
    if isinstance(result, Layout):
        yield result
    elif isinstance(result, (list, tuple)):
        for part in result:
            yield from each_layout(part)


def mapped(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Changes the values of this kind, through plain lists and tuples."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(part, kind, change) for part in value)
    return value


def _key(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return Layout.of(value)
    if isinstance(value, (list, tuple)) and not isinstance(value, Layout):
        return tuple(map(_key, value))
    if isinstance(value, (bool, float, complex)):
        return _Number(value)
    return None if isinstance(value, torch._C.Generator) else value


def _on_meta(key: Any) -> Any:
    if isinstance(key, Layout):
        return torch.empty_strided(key.shape, key.strides, dtype=key.dtype, device="meta")
    if isinstance(key, tuple):
        return list(map(_on_meta, key))
    if isinstance(key, torch.device):
        return torch.device("meta")
    return key.value if isinstance(key, _Number) else key


@lru_cache(maxsize=8192)
def _ask(op: Any, args: Any, named: Any, default_dtype: Any) -> Any:
    facts, kwargs = facts_of(op), {name: _on_meta(key) for name, key in named}
    if "device" in facts.arguments[len(args) :]:
        kwargs["device"] = torch.device("meta")
    kwargs.pop("pin_memory", None)
    given = _on_meta(args)
    if facts.base == "_grouped_mm":  # its meta kernel takes bfloat16 alone; the real ones take more
        product = op(given[0].bfloat16(), given[1].bfloat16(), *given[2:], **kwargs)
        return Layout.dense(given[0].dtype, product.shape)
    result = call_op(op, facts, given, kwargs)
    if facts.name == "convolution" and any(map(_is_channels_last, given[:2])):
        result = result.contiguous(memory_format=torch.channels_last)  # as real kernels keep it
    return mapped(tuple(result) if isinstance(result, tuple) else result, torch.Tensor, _layout)


def _is_channels_last(tensor: Any) -> bool:
    return tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()


def _layout(tensor: Any) -> Layout:
    if tensor.layout is not torch.strided or tensor.is_quantized:
        raise NotImplementedError("only dense tensors can be hollow")
    return Layout.of(tensor)
