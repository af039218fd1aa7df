"""The Hub's classic image sets, as Parquet files that `load_dataset` reads from a folder."""

from __future__ import annotations

import os
from io import BytesIO
from typing import Any, NamedTuple

from .sample import Sample, encoded, numbered
from .vision import CIFAR10, CIFAR100

_ROWS = 100  # that differ


class Table(NamedTuple):
    owner: str
    column: str  # of the images
    mode: str
    side: int
    trained: int  # rows. Each has 10,000 more for testing.
    labels: dict[str, list[str]]


TABLES = {
    "mnist": Table("ylecun", "image", "L", 28, 60_000, {"label": list("0123456789")}),
    "fashion_mnist": Table("zalando-datasets", "image", "L", 28, 60_000, {"label": numbered(10)}),
    "cifar10": Table("uoft-cs", "img", "RGB", 32, 50_000, {"label": CIFAR10.split()}),
    "cifar100": Table(
        "uoft-cs",
        "img",
        "RGB",
        32,
        50_000,
        {"fine_label": CIFAR100.split(), "coarse_label": numbered(20)},
    ),
}


def absent_table(path: Any, cache: Any) -> Table | None:
    """None for a folder, a data set in the cache, and one that is not known."""
    owner, _, name = str(path).rpartition("/")
    table = TABLES.get(name)
    if not table or owner not in ("", table.owner) or os.path.exists(path):
        return None
    cached = (os.path.join(os.path.expanduser(cache), n) for n in (name, f"{table.owner}___{name}"))
    return None if any(map(os.path.isdir, cached)) else table


def write(table: Table, datasets: Any) -> str:
    """The folder. Parquet keeps a repeated value once."""
    import pyarrow.parquet
    from PIL import Image

    sample, size = Sample(), (table.side, table.side)
    pixels = (sample.noise(len(table.mode) * table.side**2) for _ in range(_ROWS))
    images = [encoded(Image.frombytes(table.mode, size, each), ".png") for each in pixels]
    columns: dict[str, Any] = {table.column: [dict(bytes=each, path=None) for each in images]}
    features = {table.column: datasets.Image()}
    for column, names in table.labels.items():
        columns[column] = [row % len(names) for row in range(_ROWS)]
        features[column] = datasets.ClassLabel(names=names)
    rows = pyarrow.table(columns, datasets.Features(features).arrow_schema)
    for split, length in (("train", table.trained), ("test", 10_000)):
        pyarrow.parquet.write_table(
            rows.take([n % _ROWS for n in range(length)]), file := BytesIO()
        )
        sample.write(f"data/{split}.parquet", file.getvalue())
    return sample.root
