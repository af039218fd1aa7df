"""A few generated files, which a real data set loads and which then repeat to its real length."""

from __future__ import annotations

import io
import os
import random
import tempfile
from typing import Any, Sequence, Tuple

from ..protocol.tasks import FOLDER_VARIABLE

Size = Tuple[int, int]  # width and height
PHOTOS = ((500, 375), (375, 500), (500, 333))  # of a set whose pictures differ in size
PREFIX = "torchdoctor-stand-in-"
_PICTURES = 12  # that differ, in one sample
_GRAIN = 32  # a picture is this many random pixels across, enlarged


def labels(classes: int, at_least: int = _PICTURES) -> list[int]:
    """Each class in turn, and twice or more, so that no list of classes is a sample's length."""
    return list(range(classes)) * max(2, -(-at_least // classes))


def numbered(classes: int) -> list[str]:
    """Names that sort in the order of their labels."""
    return [f"class_{label:0{len(str(classes))}}" for label in range(classes)]


def boxes(index: int, size: Size) -> list[tuple[int, int, int, int]]:
    """One to three objects, by their left, top, right and bottom edges."""
    width, height = size[0] // 10, size[1] // 10
    return [
        ((1 + n) * width, (1 + 2 * n) * height, (6 + n) * width, (5 + 2 * n) * height)
        for n in range(1 + index % 3)
    ]


class Sample:
    """A folder of the rehearsal's own, which outlives the process that makes it."""

    def __init__(self) -> None:
        self.root = tempfile.mkdtemp(prefix=PREFIX, dir=os.environ.get(FOLDER_VARIABLE))
        self._random = random.Random(0)  # the program's generators stay where they are
        self._pictures: dict[tuple[Size, str, int], bytes] = {}
        self._written: dict[bytes, str] = {}

    def noise(self, count: int) -> bytes:
        return self._random.getrandbits(8 * count).to_bytes(count, "little") if count else b""

    def write(self, name: str, content: bytes | str = b"") -> str:
        """Files with equal content share their room on disk."""
        data = content.encode() if isinstance(content, str) else content
        path = os.path.join(self.root, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            os.link(self._written[data], path)
        except (KeyError, OSError):
            with open(path, "xb") as file:
                file.write(data)
            self._written[data] = path
        return path

    def lines(self, name: str, lines: Sequence[str]) -> None:
        self.write(name, "".join(f"{line}\n" for line in lines))

    def picture(self, name: str, index: int, sizes: Sequence[Size] = PHOTOS) -> str:
        """An RGB image, in the format that its name gives."""
        from PIL import Image

        size, suffix = sizes[index % len(sizes)], os.path.splitext(name)[1].lower()
        key = size, suffix, index % _PICTURES
        if key not in self._pictures:
            grain = Image.frombytes("RGB", (_GRAIN, _GRAIN), self.noise(3 * _GRAIN**2))
            self._pictures[key] = encoded(grain.resize(size, resample=0), suffix)
        return self.write(name, self._pictures[key])

    def mask(self, name: str, mode: str, size: Size, ground: Any, objects: Sequence[Any]) -> None:
        """A PNG with a box of each value."""
        from PIL import Image

        mask = Image.new(mode, size, ground)
        if mode == "P":  # with a short palette, a PNG drops the high bits
            mask.putpalette([level for level in range(256) for _ in "RGB"])
        for value, box in zip(objects, boxes(len(objects) - 1, size)):
            mask.paste(Image.new(mode, (box[2] - box[0], box[3] - box[1]), value), box)
        self.write(name, encoded(mask, ".png"))

    def classes(
        self,
        name: str,
        classes: Sequence[str],
        sizes: Sequence[Size] = PHOTOS,
        file: str = "{}.jpg",
    ) -> None:
        """A folder of pictures for each class. Files count from 1 in each."""
        for index, label in enumerate(labels(len(classes))):
            leaf = file.format(index // len(classes) + 1, label + 1)
            self.picture(os.path.join(name, classes[label], leaf), index, sizes)


def encoded(image: Any, suffix: str) -> bytes:
    """A PIL image as the content of a file."""
    from PIL import Image

    buffer = io.BytesIO()
    image.save(buffer, Image.registered_extensions()[suffix], compress_level=1)
    return buffer.getvalue()


def stretch(holder: Any, loaded: int, length: int) -> None:
    """Repeats each list, array and tensor that has an entry for every loaded item."""
    stretched: dict[int, Any] = {}  # two names for one list stay so
    for name, value in list(vars(holder).items()):
        has_rows = isinstance(value, list) or int(getattr(value, "ndim", 0)) > 0
        if has_rows and len(value) == loaded:
            if id(value) not in stretched:
                stretched[id(value)] = _repeated(value, length)
            setattr(holder, name, stretched[id(value)])


def _repeated(value: Any, length: int) -> Any:
    import numpy
    import torch

    whole, rest = divmod(length, len(value))
    if isinstance(value, list):
        return value * whole + value[:rest]
    parts = [value] * whole + [value[:rest]]
    return torch.cat(parts) if isinstance(value, torch.Tensor) else numpy.concatenate(parts)
