"""A stand-in for a file of COCO annotations, and for the images that it names."""

import os
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stand_ins import announce


def _patch_annotations(module: Any, context: Context) -> None:
    @around(module.COCO, "__init__")
    def load(init: Any, coco: Any, annotation_file: Any = None, *args: Any, **options: Any) -> None:
        if isinstance(annotation_file, (str, os.PathLike)) and not os.path.exists(annotation_file):
            announce(context, f"the COCO data in {annotation_file}", "data")
            if context.request.stand_ins:
                from ..stand_ins.coco import annotations_for

                annotation_file = annotations_for(annotation_file)
        init(coco, annotation_file, *args, **options)


def _patch_dataset(module: Any, context: Context) -> None:
    @around(module.CocoDetection, "__init__")
    def construct(init: Any, dataset: Any, /, *args: Any, **options: Any) -> None:
        from ..stand_ins.coco import LENGTH
        from ..stand_ins.sample import stretch

        init(dataset, *args, **options)
        info = dataset.coco.dataset.get("info")
        if isinstance(info, dict) and LENGTH in info:
            stretch(dataset, len(dataset.ids), info[LENGTH])


ADAPTERS = [
    Adapter("pycocotools.coco", _patch_annotations),
    Adapter("torchvision.datasets.coco", _patch_dataset),
]
