"""Annotations in COCO's format, for a file that is not on disk."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from .sample import PHOTOS, Sample, boxes

LENGTH = "stand_in_length"  # in the file's info
_OFFICIAL = re.compile(r"(instances|captions|person_keypoints)_((?:train|val)201[47])\.json")
_LENGTHS = dict(train2017=118_287, val2017=5_000, train2014=82_783, val2014=40_504)
_IMAGES = 240
_KEYPOINTS = 17


def annotations_for(absent: Any) -> str:
    """The path of a file. Its images' names are absolute, so any folder joins to them.

    A file that is not COCO's own gets one category, since no detector has fewer.
    """
    official = _OFFICIAL.fullmatch(os.path.basename(absent))
    kind, split = official.groups() if official else (os.path.basename(absent), "")
    sample, categories = Sample(), _categories(kind if official else "")
    images: list[dict[str, Any]] = []
    notes: list[dict[str, Any]] = []
    for number in range(1, _IMAGES + 1):
        size = PHOTOS[number % len(PHOTOS)]
        file = sample.picture(f"{number:012}.jpg", number)
        images.append(dict(id=number, file_name=file, width=size[0], height=size[1]))
        if "caption" in kind:
            fields = [dict(caption="A picture of random colours.")] * 5
        else:
            fields = [_object(box, "keypoint" in kind) for box in boxes(number, size)]
        for own in fields:
            category = categories[len(notes) % len(categories)]["id"]
            notes.append(dict(own, id=len(notes) + 1, image_id=number, category_id=category))
    info = {LENGTH: _LENGTHS.get(split, _IMAGES)}
    document = dict(info=info, licenses=[], images=images, annotations=notes, categories=categories)
    return sample.write("annotations.json", json.dumps(document))


def _categories(kind: str) -> list[dict[str, Any]]:
    names = ["", "person" if kind else "object"]
    if kind == "instances":
        from torchvision.models._meta import _COCO_CATEGORIES as names  # type: ignore[no-redef]
    used = ((number, name) for number, name in enumerate(names) if number and name != "N/A")
    return [dict(id=number, name=name, supercategory=name) for number, name in used]


def _object(box: tuple[int, int, int, int], has_keypoints: bool) -> dict[str, Any]:
    left, top, right, bottom = map(float, box)
    width, height = right - left, bottom - top
    outline = [left, top, right, top, right, bottom, left, bottom]
    fields = dict(bbox=[left, top, width, height], area=width * height, segmentation=[outline])
    points = [value for n in range(_KEYPOINTS) for value in (box[0] + 5 * n, box[1] + 5 * n, 2)]
    pose = dict(keypoints=points, num_keypoints=_KEYPOINTS) if has_keypoints else {}
    return {**fields, **pose, "iscrowd": 0}
