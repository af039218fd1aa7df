"""Finds AMD GPUs in the kernel driver's topology, which needs no ROCm tool."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from ...facts import Gpu
from ...knowledge.arches import gfx_name

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def read_amd_gpus(nodes: Path = _NODES) -> Iterator[Gpu]:
    for file in sorted(nodes.glob("*/properties"), key=lambda path: path.parent.name.zfill(4)):
        with contextlib.suppress(OSError):
            # A CPU is a node too, with version 0.
            if found := re.search(
                r"^gfx_target_version ([1-9]\d*)", file.read_text(), re.MULTILINE
            ):
                number = int(found[1])
                gfx = gfx_name(number // 10000, number // 100 % 100, number % 100)
                yield Gpu(f"AMD {gfx}", None, gfx=gfx)
