"""Ties autograd nodes to the call that made them, so that backward has a line and a device."""

from __future__ import annotations

from typing import Any, Iterable

import torch

from ..protocol.base import NOWHERE
from .state import TorchCall

_KEY = "torchdoctor"


def mark_nodes(tensors: Iterable[Any], call: TorchCall) -> None:
    """Those behind these tensors that no earlier call has marked."""
    pending = [tensor.grad_fn for tensor in tensors if tensor.requires_grad]
    while pending:
        node = pending.pop()
        is_leaf = node is None or hasattr(node, "variable")
        if not is_leaf and _KEY not in node.metadata:
            node.metadata[_KEY] = call
            pending += [following for following, _ in node.next_functions]


def running_node() -> TorchCall | None:
    """In backward, the forward call whose gradient is being computed."""
    node = torch._C._current_autograd_node()
    return None if node is None else node.metadata.get(_KEY) or TorchCall("backward", NOWHERE, None)
