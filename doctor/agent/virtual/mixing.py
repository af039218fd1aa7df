"""Which tensors of one op may be on different devices."""

from __future__ import annotations

from typing import Any, Iterable

from .tags import CPU, Tag

# These functions move their arguments in C++, or take some that belong on the CPU.
CALLS_THAT_MIX = frozenset(
    {"ctc_loss", "_ctc_loss", "_pack_padded_sequence", "_pad_packed_sequence", "tensor_split"}
)
# By function, the place in its result of a tensor that stays on the CPU.
CPU_RESULTS = {"_pack_padded_sequence": 1, "_pad_packed_sequence": 1}

# The result of these lies where their first argument does, wherever the others are.
FOLLOW_FIRST = frozenset({"copy_", "copy", "fill_", "fill", "resize_as_", "is_same_size", "set_"})
_CPU_INDICES = frozenset(
    {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index", "_unsafe_index_put"}
)
_TAKE_NO_SCALARS = frozenset({"stack", "_stack"})  # they unsqueeze each, and then concatenate
_READ_AS_NUMBER = frozenset({"value", "values", "start", "end"})


def find_stray(
    op: str, operands: Iterable[tuple[str, Any, Tag]], written: frozenset[str]
) -> tuple[str, Tag] | None:
    """The device that the op runs on and a tensor that is not there, if there is one."""
    bound = [tag for name, t, tag in operands if not _goes_anywhere(op, name, t, tag, written)]
    device = next((tag.device for tag in bound if tag.device != CPU), CPU)
    return next(((device, tag) for tag in bound if tag.device != device), None)


def by_place(operands: list[tuple[str, Any, Tag]]) -> list[list[tuple[str, Any, Tag]]]:
    """A foreach op works on the first tensor of each list, then on the second, and so on."""
    lists: dict[str, list[tuple[str, Any, Tag]]] = {}
    for operand in operands:
        lists.setdefault(operand[0], []).append(operand)
    longest = max(map(len, lists.values()), default=0)
    whole = [found for name, found in lists.items() if len(found) == longest and name != "scalars"]
    return [list(group) for group in zip(*whole)]


def _goes_anywhere(op: str, name: str, tensor: Any, tag: Tag, written: frozenset[str]) -> bool:
    if name == "indices" and op in _CPU_INDICES:
        return tag.device == CPU
    if tensor.dim() > 0 or name in written or op in _TAKE_NO_SCALARS:
        return False
    return tag.device == CPU or name in _READ_AS_NUMBER
