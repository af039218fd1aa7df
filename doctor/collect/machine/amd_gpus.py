"""Finds AMD GPUs in the kernel driver's topology, which needs no ROCm tool."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...base.text_file import text_or_empty
from ...facts import Gpu
from ...knowledge.arches import gfx_name

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def read_amd_gpus(nodes: Path = _NODES) -> Iterator[Gpu]:
    """In the driver's order, each named by its architecture."""
    for file in sorted(nodes.glob("*/properties"), key=lambda path: path.parent.name.zfill(4)):
        # A CPU is a node too, with version 0.
        if found := re.search(r"(?m)^gfx_target_version ([1-9]\d*)", text_or_empty(file)):
            number = int(found[1])
            gfx = gfx_name(number // 10000, number // 100 % 100, number % 100)
            yield Gpu(f"AMD {gfx}", None, gfx=gfx)
