"""Finds the float32 tensors that would stay float32 in a bf16 model, as norms and losses do.

In a float32 model such a cast does nothing, so it is followed here: within the module that asks
for it, until a cast back.
"""

from __future__ import annotations

import linecache
import re
from typing import TYPE_CHECKING, Any

import torch

from .blocks import ACTIVATIONS, Block

if TYPE_CHECKING:
    from ..state import State, TorchCall

# `.to(x.dtype)` passes float32 too, and only the source tells the two apart.
_SPELLED_OUT = re.compile(r"float32|\.float\b")


def note_cast(state: State, call: TorchCall, result: Any) -> None:
    """After a call that was asked for float32."""
    is_float32 = isinstance(result, torch.Tensor) and result.dtype is torch.float32
    block = state.roles.block_of(result) if is_float32 else None
    if block is None or block.role != ACTIVATIONS or not call.site:
        return
    if block.upcast_in == _scope(state) and call.name == "to" and not call.is_upcast:
        block.upcast_in, block.is_float32 = None, not block.is_upcast
    elif _SPELLED_OUT.search(linecache.getline(*call.site[0][:2])):
        block.upcast_in, block.is_float32, block.is_upcast = _scope(state), False, True


def note_result(state: State, call: TorchCall, block: Block, sources: list[Block | None]) -> None:
    """What is computed from an upcast tensor, in the same module, stays float32 too."""
    if not block.in_backward:
        scope = _scope(state)
        if any(source and source.upcast_in == scope for source in sources):
            block.upcast_in, call.is_upcast = scope, True
    if call.is_upcast:  # in backward too
        block.is_float32 = False


def _scope(state: State) -> int:
    running = state.modules.running
    return id(running[-1]) if running else 0
