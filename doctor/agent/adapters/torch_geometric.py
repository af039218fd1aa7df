"""Stand-ins for the citation graphs of PyTorch Geometric."""

from __future__ import annotations

import os
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stand_ins import announce, offered

# Nodes, directed edges, features and classes, from Planetoid's docstring.
_GRAPHS = {
    "cora": (2_708, 10_556, 1_433, 7),
    "citeseer": (3_327, 9_104, 3_703, 6),
    "pubmed": (19_717, 88_648, 500, 3),
}
_PER_CLASS, _VALIDATED, _TESTED = 20, 500, 1_000  # nodes, in the public split


def _patch_planetoid(module: Any, context: Context) -> None:
    from ..stand_ins.sample import PREFIX, Sample

    @around(module.Planetoid, "__init__")
    def construct(init: Any, data: Any, /, root: Any, name: str, *args: Any, **options: Any) -> Any:
        split = args[0] if args else options.get("split", "public")
        file = os.path.join(os.path.expanduser(root or ""), name, "raw", f"ind.{name.lower()}.x")
        if name.lower() not in _GRAPHS or split.lower() == "geom-gcn" or os.path.exists(file):
            return init(data, root, name, *args, **options)
        if not context.request.stand_ins:
            with offered(context, name, "data"):
                return init(data, root, name, *args, **options)
        announce(context, name, "data")
        sample, data.name = Sample(), name
        for raw in data.raw_file_names:
            sample.write(f"{name}/raw/{raw}")
        return init(data, sample.root, name, *args, **options)

    @around(module, "read_planetoid_data")
    def read(original: Any, folder: str, name: str) -> Any:
        return _graph(*_GRAPHS[name.lower()]) if PREFIX in folder else original(folder, name)


def _graph(nodes: int, edges: int, features: int, classes: int) -> Any:
    """Undirected, with no loop and no edge twice: each node is joined to the next few."""
    import torch
    from torch_geometric.data import Data

    pair, node = torch.arange(edges // 2, device="cpu"), torch.arange(nodes, device="cpu")
    ends = torch.stack([pair % nodes, (pair + 1 + pair // nodes) % nodes])
    both = torch.cat([ends, ends.flip(0)], 1)
    words = torch.rand(nodes, features, generator=torch.Generator().manual_seed(0), device="cpu")
    words[:, 0] = 0  # so that no node is without a word
    trained = _PER_CLASS * classes
    return Data(
        x=(words < 0.02).float(),
        edge_index=both[:, (both[0] * nodes + both[1]).argsort()],
        y=node % classes,
        train_mask=node < trained,
        val_mask=(node >= trained) & (node < trained + _VALIDATED),
        test_mask=node >= nodes - _TESTED,
    )


ADAPTERS = [Adapter("torch_geometric.datasets.planetoid", _patch_planetoid)]
