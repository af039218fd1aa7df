"""What an absent folder of images would hold, going by its name and by the program."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import traceback
from typing import Any, Iterator, NamedTuple, Sequence

from ..sites import owner_of
from .sample import PHOTOS, Sample, Size, numbered

_COUNT = r"(?:num|n|nb|number_of)_?class(?:es)?"
_STATED = re.compile(
    rf"(?im)\b{_COUNT}(?: *: *int)? *= *(\d+) *(?:[,)#]|$)"
    r"|\.(?:fc|head|classifier(?:\[-?\d\])?) *= *[\w.]*Linear\(.*, *(?:out_features *= *)?(\d+)\)"
)
_TOP_FIVE = re.compile(r"(?i)top_?5|top_?k[ =(]+(?:[\w.]+, *)?(?:k *= *)?5\b")
_HELD_OUT = re.compile(r"(?:^|[^a-z])(?:val|test|eval)[^/\\]*[/\\]*$")
_IMAGE = re.compile(r"(?i)\.(?:jpe?g|png|p[pg]m|bmp|tiff?|webp|tar)$")
_SPLITS = ("train", "val", "valid", "validation", "test")
_SIDE = 256
_MOST_CLASSES = 25_000


class Contents(NamedTuple):
    name: str  # for the report
    classes: Sequence[str]
    length: int
    sizes: Sequence[Size]

    def write(self, sample: Sample) -> int:
        sample.classes("", self.classes, self.sizes)
        return self.length


# A pattern in the path, the classes, the lengths for training and held out, and the sizes.
_KNOWN = (
    (r"tiny[-_]?imagenet", 200, (100_000, 10_000), [(64, 64)]),
    (r"imagenette", 10, (9_469, 3_925), PHOTOS),
    (r"(?<![a-z])(?<!mini[-_])(?:imagenet(?:[-_]?(?:1k|2012))?|ilsvrc\w*)(?:[/\\]|$)", 1_000,
     (1_281_167, 50_000), PHOTOS),
)  # fmt: skip


def is_absent(folder: Any) -> bool:
    """A folder with images in the wrong places is the user's fault, and is left to show."""
    walk = os.walk(os.path.expanduser(folder), followlinks=True)
    return not any(_IMAGE.search(file) for _, _, files in walk for file in files)


def guess(folder: Any, transform: Any = None) -> Contents:
    """Too many classes give labels that the model refuses, so the count errs on the low side."""
    path = os.fspath(folder)
    held_out = bool(_HELD_OUT.search(path.lower()))
    side = max([_SIDE, *_crops(transform)])
    stated = min(_in_variables(), default=0)
    count, lengths, sizes = 0, (5_000, 1_000), [(side, side)]
    for pattern, classes, its_lengths, its_sizes in _KNOWN:
        if re.search(pattern, path.lower()) and not 0 < stated < classes:
            count, lengths, sizes = classes, its_lengths, list(its_sizes)
            break
    names = _on_disk(path) or numbered(count or max(2, stated or stated_in(_own_source())))
    length = max(lengths[held_out], 2 * len(names))
    return Contents(f"the images in {path} (as {len(names)} classes)", names, length, sizes)


def _crops(transform: Any) -> Iterator[int]:
    """A random crop refuses a smaller image."""
    for step in getattr(transform, "transforms", None) or [transform]:
        if type(step).__name__ in ("RandomCrop", "FiveCrop", "TenCrop"):
            yield max(getattr(step, "size", [0]))


def _on_disk(path: str) -> list[str]:
    """Class folders, even empty ones: its own, or those of a split beside it."""
    own = os.path.normpath(os.path.expanduser(path))
    for folder in (own, *(os.path.join(os.path.dirname(own), split) for split in _SPLITS)):
        names = sorted(name for name in next(os.walk(folder), ("", []))[1] if name[0] != ".")
        if len(names) > 1 and not set(names) & set(_SPLITS):
            return names
    return []


def _in_variables() -> Iterator[int]:
    """Such as `NUM_CLASSES` and `args.num_classes`, in the user's frames. No property is run."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if owner_of(frame.f_code.co_filename) != "user":
            continue
        scope = {**frame.f_globals, **frame.f_locals}
        for fields in (scope, *map(_fields, scope.values())):
            for name, value in list(dict.items(fields)):
                is_count = type(value) is int and 0 < value <= _MOST_CLASSES
                if is_count and isinstance(name, str) and re.fullmatch(_COUNT, name.lower()):
                    yield value


def _fields(value: Any) -> dict[Any, Any]:
    if issubclass(type(value), dict):
        return value  # type: ignore[no-any-return]
    with contextlib.suppress(AttributeError, TypeError):
        return dict(object.__getattribute__(value, "__dict__"))
    return {}


def _own_source() -> str:
    import linecache

    files = {_fields(module).get("__file__") for module in list(sys.modules.values())}
    files |= {frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())}
    own = (file for file in files if isinstance(file, str) and owner_of(file) == "user")
    return "".join(line for file in own for line in linecache.getlines(file))


def stated_in(text: str) -> int:
    """The classes that source gives, as in `num_classes=7` or `model.fc = nn.Linear(512, 7)`."""
    stated = (int(a or b) for a, b in _STATED.findall(text))
    fewest = 5 if _TOP_FIVE.search(text) else 2
    return min((count for count in stated if 0 < count <= _MOST_CLASSES), default=fewest)
