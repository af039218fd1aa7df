"""Stand-ins for ultralytics' released weights, and for the images that a data file names."""

from __future__ import annotations

import importlib
import os
import re
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stand_ins import announce, offered

_IMAGES = 48


def _utility(name: str) -> Any:
    return importlib.import_module(f"ultralytics.{name}")


def _patch_weights(tasks: Any, context: Context) -> None:
    @around(tasks, "torch_safe_load")
    def load(original: Any, /, weight: Any, *args: Any, **options: Any) -> Any:
        name = os.path.basename(str(weight))
        recipe = _recipe_of_absent(str(weight))
        if not recipe:
            return original(weight, *args, **options)
        if not context.request.stand_ins:
            with offered(context, name, "weights"):
                return original(weight, *args, **options)
        from ..stand_ins.weights import settle

        package = importlib.import_module("ultralytics")
        model = (package.RTDETR if name.startswith("rtdetr") else package.YOLO)(recipe).model
        settle(model, context)
        coco = _read(_utility("utils").ROOT / "cfg/datasets/coco.yaml")["names"]
        if len(model.names) == len(coco):
            model.names = coco
        announce(context, name, "weights")
        return {"model": model, "train_args": {"task": model.task}}, str(weight)


def _recipe_of_absent(weight: str) -> str | None:
    """The package's own description of a released model."""
    name, utils = os.path.basename(weight), _utility("utils")
    places = (weight, os.path.join(utils.SETTINGS["weights_dir"], weight))
    if name not in _utility("utils.downloads").GITHUB_ASSETS_NAMES or any(
        map(os.path.exists, places)
    ):
        return None
    recipe = re.sub(r"u?\.pt$", ".yaml", name)
    names = {recipe, re.sub(r"(\d)[nslmx]", r"\1", recipe, count=1)}  # one file has all the scales
    known = (file.name for file in (utils.ROOT / "cfg/models").rglob("*.yaml"))
    return recipe if names.intersection(known) else None


def _read(file: Any) -> Any:
    with open(file, encoding="utf-8", errors="ignore") as text:
        return importlib.import_module("yaml").safe_load(text)


def _patch_data(module: Any, context: Context) -> None:
    @around(module, "check_det_dataset")
    def check(original: Any, /, dataset: Any, autodownload: bool = True, *a: Any, **k: Any) -> Any:
        is_local = str(dataset).endswith((".yaml", ".yml")) and "://" not in str(dataset)
        file = is_local and module.check_file(str(dataset), hard=False)
        if not file or not os.path.isfile(file):
            return original(dataset, autodownload, *a, **k)
        name = f"the images of {dataset}"
        if not context.request.stand_ins:
            with offered(context, name, "data"):
                return original(dataset, autodownload, *a, **k)
        try:
            return original(dataset, False, *a, **k)
        except FileNotFoundError:
            announce(context, name, "data")
        return original(_labelled_sample(_read(file)), False, *a, **k)


def _labelled_sample(data: dict[str, Any]) -> str:
    """A data file with the same classes. An outline of four corners serves every task but pose."""
    from ..stand_ins.sample import Sample, boxes

    sample, classes = Sample(), len(data.get("names") or range(int(data["nc"])))
    points, values = data.get("kpt_shape") or (0, 0)
    for index in range(_IMAGES):
        rows = []
        for number, box in enumerate(boxes(index, (100, 100))):
            left, top, right, bottom = (edge / 100 for edge in box)
            shape = [left, top, right, top, right, bottom, left, bottom]
            if points:
                centre = [(left + right) / 2, (top + bottom) / 2]
                shape = [*centre, right - left, bottom - top, *[*centre, 2][:values] * points]
            rows.append(" ".join(map(str, [(index + number) % classes, *shape])))
        sample.picture(f"images/all/{index}.jpg", index)
        sample.lines(f"labels/all/{index}.txt", rows)
    splits = {key: "images/all" for key in ("train", "val", "test", "minival") if data.get(key)}
    moved = {**data, **splits, "val": "images/all", "path": sample.root, "download": None}
    return sample.write("data.yaml", importlib.import_module("yaml").safe_dump(moved))


ADAPTERS = [
    Adapter("ultralytics.nn.tasks", _patch_weights),
    Adapter("ultralytics.data.utils", _patch_data),
]
