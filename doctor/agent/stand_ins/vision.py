"""How torchvision's data sets lie on disk. Each layout writes a sample and gives the real length.

A layout is given the arguments by name, with `self`. Paths and formats are those that the class
reads. docs/stand-ins.md has the sources of the lengths and names.
"""

from __future__ import annotations

import io
import json
import os
import pickle
import struct
from types import SimpleNamespace as Asked
from typing import Any, Callable

from .sample import PHOTOS, Sample, boxes, labels, numbered

_ROWS = 200  # in the sample of a set that is held as one array
CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
CIFAR100 = """apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge
bus butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab
crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard
lamp lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake spider
squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor train trout
tulip turtle wardrobe whale willow_tree wolf woman worm"""
_STL10 = "airplane bird car cat deer dog horse monkey ship truck"
_EUROSAT = """AnnualCrop Forest HerbaceousVegetation Highway Industrial Pasture PermanentCrop
Residential River SeaLake"""
_CELEBA = """5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips
Big_Nose Black_Hair Blond_Hair Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee
Gray_Hair Heavy_Makeup High_Cheekbones Male Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard
Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair
Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young"""
_VOC = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
person pottedplant sheep sofa train tvmonitor"""
_EMNIST = {
    "byclass": (697_932, 116_323),
    "bymerge": (697_932, 116_323),
    "balanced": (112_800, 18_800),
    "letters": (124_800, 20_800),
    "digits": (240_000, 40_000),
    "mnist": (60_000, 10_000),
}
_QMNIST = {"train": 60_000, "test": 60_000, "test10k": 10_000, "test50k": 50_000, "nist": 402_953}
_VOC_LENGTHS = {  # for each year from 2007
    ("Main", "train"): (2_501, 2_111, 3_473, 4_998, 5_717, 5_717),
    ("Main", "val"): (2_510, 2_221, 3_581, 5_105, 5_823, 5_823),
    ("Main", "test"): (4_952,),
    ("Segmentation", "train"): (209, 511, 749, 964, 1_112, 1_464),
    ("Segmentation", "val"): (213, 512, 750, 964, 1_111, 1_449),
    ("Segmentation", "test"): (210,),
}


def _idx(data: bytes, *shape: int) -> bytes:
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + data


def _mat(**arrays: Any) -> bytes:
    from scipy.io import savemat

    buffer = io.BytesIO()
    savemat(buffer, arrays)
    return buffer.getvalue()


def _mnist(sample: Sample, asked: Asked) -> int:
    """Also FashionMNIST, KMNIST, EMNIST and QMNIST, which all end in MNIST's constructor."""
    data = asked.self
    data.root, length, width = sample.root, (10_000, 60_000)[bool(asked.train)], 1
    digits = labels(len(data.classes), _ROWS)
    if hasattr(data, "classes_split_dict"):
        first = data.split == "letters"  # whose labels count from 1
        count = len(data.classes_split_dict[data.split]) - first
        digits = [label + first for label in labels(count, _ROWS)]
        length = _EMNIST[data.split][not asked.train]
    elif hasattr(data, "subsets"):
        length, width = _QMNIST[data.what], 8
        digits += digits * (10_000 // _ROWS) * (data.what == "test50k")  # it skips that many
    if hasattr(data, "images_file"):
        files = [data.images_file, data.labels_file]
    else:
        files = [os.path.join(data.raw_folder, os.path.splitext(n)[0]) for n, _ in data.resources]
    count = len(digits)
    images = _idx(sample.noise(count * 28 * 28), count, 28, 28)
    rows = bytes(digit for digit in digits for _ in range(width))
    targets = _idx(rows, count, width) if width > 1 else _idx(rows, count)
    for file in files:
        sample.write(file, images if "-images-" in os.path.basename(file) else targets)
    return length


def _cifar(sample: Sample, asked: Asked) -> int:
    import numpy

    data = asked.self
    names = (CIFAR100 if data.meta["key"] == "fine_label_names" else CIFAR10).split()
    targets = labels(len(names), _ROWS)
    pixels = numpy.frombuffer(sample.noise(len(targets) * 3072), numpy.uint8).reshape(-1, 3072)
    batch = pickle.dumps({"data": pixels, "labels": targets})
    for file, _ in data.train_list + data.test_list:
        sample.write(f"{data.base_folder}/{file}", batch)
    meta = pickle.dumps({data.meta["key"]: names})
    sample.write(f"{data.base_folder}/{data.meta['filename']}", meta)
    return 50_000 if asked.train else 10_000


def _svhn(sample: Sample, asked: Asked) -> int:
    import numpy

    pixels = numpy.frombuffer(sample.noise(_ROWS * 3072), numpy.uint8).reshape(32, 32, 3, -1)
    sample.write(asked.self.filename, _mat(X=pixels, y=numpy.array(labels(10, _ROWS)) + 1))
    return dict(train=73_257, test=26_032, extra=531_131)[asked.split]


def _stl10(sample: Sample, asked: Asked) -> int:
    targets, parts = bytes(label + 1 for label in labels(10)), asked.split.split("+")
    pixels = sample.noise(len(targets) * 3 * 96 * 96)
    for split in ("train", "test"):
        sample.write(f"stl10_binary/{split}_X.bin", pixels)
        sample.write(f"stl10_binary/{split}_y.bin", targets)
    sample.write("stl10_binary/unlabeled_X.bin", pixels * 20 * ("unlabeled" in parts))
    sample.lines("stl10_binary/class_names.txt", _STL10.split())
    sample.lines("stl10_binary/fold_indices.txt", [" ".join(map(str, range(len(targets))))] * 10)
    lengths = dict(train=5_000 if asked.folds is None else 1_000, test=8_000, unlabeled=100_000)
    return sum(lengths[part] for part in parts)


def _usps(sample: Sample, asked: Asked) -> int:
    import bz2

    rows = (
        [str(label + 1), *(f"{n}:{v / 127.5 - 1:.3f}" for n, v in enumerate(sample.noise(256), 1))]
        for label in labels(10, _ROWS)
    )
    file = asked.self.split_list["train" if asked.train else "test"][1]
    sample.write(file, bz2.compress("\n".join(map(" ".join, rows)).encode()))
    return 7_291 if asked.train else 2_007


def _imagenet(sample: Sample, asked: Asked) -> int:
    import torch
    from torchvision.models._meta import _IMAGENET_CATEGORIES

    names = {f"n{label:08}": (name,) for label, name in enumerate(_IMAGENET_CATEGORIES)}
    torch.serialization.save((names, []), buffer := io.BytesIO())
    sample.write("meta.bin", buffer.getvalue())
    sample.classes(asked.split, list(names), file="{}.JPEG")
    return dict(train=1_281_167, val=50_000)[asked.split]


def _imagenette(sample: Sample, asked: Asked) -> int:
    data = asked.self
    sample.classes(
        f"{data._size_root.name}/{asked.split}", list(data._WNID_TO_CLASS), file="{}.JPEG"
    )
    return dict(train=9_469, val=3_925)[asked.split]


def _eurosat(sample: Sample, _: Asked) -> int:
    sample.classes("eurosat/2750", _EUROSAT.split(), [(64, 64)])
    return 27_000


def _caltech101(sample: Sample, asked: Asked) -> int:
    if "annotation" in asked.self.target_type:
        raise NotImplementedError("its outlines are not generated")
    sample.classes("caltech101/101_ObjectCategories", numbered(101), file="image_{:04}.jpg")
    sample.write("caltech101/101_ObjectCategories/BACKGROUND_Google/none")
    return 8_677


def _caltech256(sample: Sample, _: Asked) -> int:
    sample.classes("caltech256/256_ObjectCategories", numbered(257), file="{1:03}_{0:04}.jpg")
    return 30_607


def _food101(sample: Sample, asked: Asked) -> int:
    names = numbered(101)
    sample.classes("food-101/images", names)
    files = {name: [f"{name}/1", f"{name}/2"] for name in names}
    sample.write(f"food-101/meta/{asked.split}.json", json.dumps(files))
    return dict(train=75_750, test=25_250)[asked.split]


def _dtd(sample: Sample, asked: Asked) -> int:
    names, top = numbered(47), f"{type(asked.self).__name__.lower()}/dtd"
    sample.classes(f"{top}/images", names)
    files = [f"{name}/{number}.jpg" for number in (1, 2) for name in names]
    sample.lines(f"{top}/labels/{asked.split}{asked.partition}.txt", files)
    return 1_880


def _flowers102(sample: Sample, asked: Asked) -> int:
    targets = [label + 1 for label in labels(102)]
    ids = list(range(1, len(targets) + 1))
    for number in ids:
        sample.picture(f"flowers-102/jpg/image_{number:05}.jpg", number)
    sample.write("flowers-102/imagelabels.mat", _mat(labels=targets))
    sample.write("flowers-102/setid.mat", _mat(trnid=ids, valid=ids, tstid=ids))
    return 6_149 if asked.split == "test" else 1_020


def _gtsrb(sample: Sample, asked: Asked) -> int:
    names, sizes = numbered(43), [(30, 29), (48, 50), (71, 64)]
    if asked.split == "train":
        sample.classes("gtsrb/GTSRB/Training", names, sizes, "{}.ppm")
        return 26_640
    sample.classes("gtsrb/GTSRB/Final_Test/Images", names, sizes, "{}.ppm")
    rows = [f"{name}/{n}.ppm;{label}" for n in (1, 2) for label, name in enumerate(names)]
    sample.lines("gtsrb/GT-final_test.csv", ["Filename;ClassId", *rows])
    return 12_630


def _pets(sample: Sample, asked: Asked) -> int:
    names, rows = numbered(37), []
    for index, label in enumerate(labels(37)):
        stem, size = f"{names[label]}_{index}", PHOTOS[index % len(PHOTOS)]
        sample.picture(f"oxford-iiit-pet/images/{stem}.jpg", index)
        sample.mask(f"oxford-iiit-pet/annotations/trimaps/{stem}.png", "L", size, 2, (3, 1))
        rows.append(f"{stem} {label + 1} {label % 2 + 1} 1")
    sample.lines(f"oxford-iiit-pet/annotations/{asked.split}.txt", rows)
    return dict(trainval=3_680, test=3_669)[asked.split]


def _celeba(sample: Sample, asked: Asked) -> int:
    lengths = dict(train=162_770, valid=19_867, test=19_962, all=202_599)
    files, names = [f"{number:06}.jpg" for number in range(1, 97)], _CELEBA.split()
    columns: dict[str, Callable[[int], Any]] = {
        "list_eval_partition": lambda index: [index % 3],
        "identity_CelebA": lambda index: [index + 1],
        "list_bbox_celeba": lambda _: [40, 50, 100, 130],
        "list_landmarks_align_celeba": lambda _: [69, 111, 108, 111, 88, 135, 71, 152, 106, 152],
        "list_attr_celeba": lambda _: [value % 2 * 2 - 1 for value in sample.noise(len(names))],
    }
    for name, values in columns.items():
        header = [str(len(files)), " ".join(names)] if name.endswith("_celeba") else []
        rows = [" ".join(map(str, [file, *values(index)])) for index, file in enumerate(files)]
        sample.lines(f"celeba/{name}.txt", header + rows)
    for index, file in enumerate(files):
        sample.picture(f"celeba/img_align_celeba/{file}", index // 3, [(178, 218)])
    return lengths[asked.split.lower()]


def _voc(sample: Sample, asked: Asked) -> int:
    from torchvision.datasets.voc import DATASET_YEAR_DICT

    data, names = asked.self, _VOC.split()
    parts = ["train", "val"] if asked.image_set == "trainval" else [asked.image_set]
    length = sum(_VOC_LENGTHS[data._SPLITS_DIR, part][int(asked.year) - 2007] for part in parts)
    top, stems = (
        DATASET_YEAR_DICT[asked.year]["base_dir"],
        [f"{index:06}" for index in range(len(names))],
    )
    sample.lines(f"{top}/ImageSets/{data._SPLITS_DIR}/{asked.image_set}.txt", stems)
    for index, stem in enumerate(stems):
        size = PHOTOS[index % len(PHOTOS)]
        sample.picture(f"{top}/JPEGImages/{stem}.jpg", index)
        sample.mask(f"{top}/SegmentationClass/{stem}.png", "P", size, 0, (255, index + 1))
        objects = "".join(
            _xml("object", name=names[index - n], pose="Unspecified", truncated=0, difficult=0,
                 bndbox=_xml("", **dict(zip(("xmin", "ymin", "xmax", "ymax"), box))))
            for n, box in enumerate(boxes(index, size))
        )  # fmt: skip
        shape = _xml("", width=size[0], height=size[1], depth=3)
        head = _xml("", folder=f"VOC{asked.year}", filename=f"{stem}.jpg", size=shape, segmented=0)
        sample.write(f"{top}/Annotations/{stem}.xml", _xml("", annotation=head + objects))
    return length


def _xml(tag: str, /, **children: Any) -> str:
    text = "".join(f"<{name}>{value}</{name}>" for name, value in children.items())
    return f"<{tag}>{text}</{tag}>" if tag else text


def _cityscapes(sample: Sample, asked: Asked) -> int:
    size, data = (2048, 1024), asked.self
    road, car, person = (
        next(c for c in data.classes if c.name == n) for n in ("road", "car", "person")
    )
    outlines = [
        dict(label=kind.name, polygon=[[left, top], [right, top], [right, bottom], [left, bottom]])
        for kind, (left, top, right, bottom) in zip((car, person), boxes(1, size))
    ]
    masks = {
        "labelIds": ("L", road.id, (car.id, person.id, 0)),
        "instanceIds": ("I;16", road.id, (car.id * 1000, person.id * 1000)),
        "color": ("RGBA", road.color, (car.color, person.color)),
    }
    for index in range(3):
        stem = f"{asked.split}/city/city_{index:06}_000019"
        sample.picture(f"leftImg8bit/{stem}_leftImg8bit.png", index, [size])
        target = f"{data.mode}/{stem}_{data.mode}"
        for name, (mode, ground, objects) in masks.items():
            sample.mask(f"{target}_{name}.png", mode, size, ground, objects)
        polygons = dict(imgWidth=size[0], imgHeight=size[1], objects=outlines)
        sample.write(f"{target}_polygons.json", json.dumps(polygons))
    return dict(train=2_975, val=500, test=1_525, train_extra=19_998)[asked.split]


Layout = Callable[[Sample, Asked], int]
LAYOUTS: dict[str, Layout] = {
    "caltech.Caltech101": _caltech101,
    "caltech.Caltech256": _caltech256,
    "celeba.CelebA": _celeba,
    "cifar.CIFAR10": _cifar,
    "cityscapes.Cityscapes": _cityscapes,
    "dtd.DTD": _dtd,
    "eurosat.EuroSAT": _eurosat,
    "flowers102.Flowers102": _flowers102,
    "food101.Food101": _food101,
    "gtsrb.GTSRB": _gtsrb,
    "imagenet.ImageNet": _imagenet,
    "imagenette.Imagenette": _imagenette,
    "mnist.MNIST": _mnist,
    "oxford_iiit_pet.OxfordIIITPet": _pets,
    "stl10.STL10": _stl10,
    "svhn.SVHN": _svhn,
    "usps.USPS": _usps,
    "voc._VOCBase": _voc,
}
