"""One storage on a device, as the ledger knows it."""

from __future__ import annotations

from typing import List, Tuple

from ...protocol.base import Site

WEIGHTS, GRADIENTS, OPTIMIZER, ACTIVATIONS = ROLES = (
    "weights",
    "gradients",
    "optimizer",
    "activations",
)


class Block:
    """Most of this is learnt late: a gradient is only known as one when it is read."""

    __slots__ = (
        "cast",
        "counted",
        "derived",
        "device",
        "feeds",
        "in_backward",
        "is_float32",
        "is_upcast",
        "lasting",
        "layer",
        "role",
        "scales",
        "site",
        "size",
        "upcast_in",
    )

    def __init__(self, device: str, site: Site) -> None:
        self.device, self.site = device, site
        self.size = 0
        self.role = ACTIVATIONS
        self.counted = True  # False for what only the CPU's stand-in needs
        self.scales = True  # with the batch
        self.derived = False  # from weights alone
        self.lasting = False  # there before and after, in any later step
        self.in_backward = False
        self.is_float32 = False  # and would be bfloat16 in a bfloat16 model
        self.is_upcast = False  # the code asks for float32 here
        self.upcast_in: int | None = None  # the module in which what follows from it stays so
        self.layer: object = None  # the call of a repeated layer that made it for its own use
        self.feeds: object = None  # the call of a repeated layer that took it as an input
        self.cast: Block | None = None  # autocast's copy of this weight


Timeline = List[Tuple[Block, int]]  # each with the bytes that it gained or lost
