"""Cuts a script's batch where a step on the whole of it would take a CPU too long."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_map

from ...virtual.tags import tensors_within
from ..guesses import BATCH

_MOST_WORK = 1e10  # weights times the positions that each is applied at
_VALUES_PER_POSITION = 500  # roughly, of an image or a sequence of features


def smaller_batch(model: Any, values: dict[str, Any]) -> dict[str, Any] | None:
    """None where the step is cheap, or the inputs share no leading dimension."""
    tensors = [tensor for tensor in tensors_within(values) if tensor.dim()]
    rows = {tensor.shape[0] for tensor in tensors}
    if len(rows) != 1 or min(rows) <= BATCH or any(t.layout is not torch.strided for t in tensors):
        return None
    positions = max(
        tensor.numel() // (_VALUES_PER_POSITION if tensor.is_floating_point() else 1)
        for tensor in tensors
    )
    weights = (p for p in model.parameters() if not torch.nn.parameter.is_lazy(p))
    if sum(weight.numel() for weight in weights) * max(positions, *rows) <= _MOST_WORK:
        return None
    cut: dict[str, Any] = tree_map(
        lambda value: value[:BATCH] if isinstance(value, torch.Tensor) and value.dim() else value,
        values,
    )
    return cut
