"""Asks for data sets and weights that are not on disk, and holds each to what the real one has."""

import os
import sys

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

LABELLED = [  # the call, the length, the number of labels, and the last picture's mode
    ("MNIST('data', download=True)", 60_000, 10, "L"),
    ("FashionMNIST('data', False)", 10_000, 10, "L"),
    ("EMNIST('data', 'balanced', train=False, download=True)", 18_800, 47, "L"),
    ("QMNIST('data', 'test50k')", 50_000, 10, "L"),
    ("USPS('data', download=True)", 7_291, 10, "L"),
    ("CIFAR100('data', False, download=True)", 10_000, 100, "RGB"),
    ("SVHN('data', 'test', download=True)", 26_032, 10, "RGB"),
    ("STL10('data', folds=3)", 1_000, 10, "RGB"),
    ("Imagenette('data', size='160px', download=True)", 9_469, 10, "RGB"),
    ("EuroSAT('data', download=True)", 27_000, 10, "RGB"),
    ("Caltech101('data')", 8_677, 101, "RGB"),
    ("Caltech256('data')", 30_607, 257, "RGB"),
    ("Food101('data', 'test')", 25_250, 101, "RGB"),
    ("DTD('data', partition=2)", 1_880, 47, "RGB"),
    ("Flowers102('data')", 1_020, 102, "RGB"),
    ("GTSRB('data')", 26_640, 43, "RGB"),
    ("GTSRB('data', 'test')", 12_630, 43, "RGB"),
    ("OxfordIIITPet('data')", 3_680, 37, "RGB"),
]


class Indexed(datasets.CIFAR10):
    def __init__(self, root, keep):
        super().__init__(root, download=True, transform=transforms.ToTensor())
        self.kept = [index for index, label in enumerate(self.targets) if label in keep]

    def __len__(self):
        return len(self.kept)

    def __getitem__(self, index):
        return super().__getitem__(self.kept[index])


def labelled():
    for call, length, count, mode in LABELLED:
        data = eval(call, vars(datasets))
        assert (len(data), data[length - 1][0].mode) == (length, mode), call
        assert {data[index][1] for index in range(2 * count)} == set(range(count)), call
    letters = datasets.EMNIST("data", "letters", train=False)
    assert letters.targets.unique().tolist() == list(range(1, 27))
    digits = datasets.MNIST("data")
    assert (digits.data.shape, digits.data.dtype) == ((60_000, 28, 28), torch.uint8)
    assert digits.data.equal(datasets.MNIST("elsewhere").data)
    imagenet = datasets.ImageNet("data", "val")
    assert (len(imagenet), imagenet.class_to_idx["tench"], max(imagenet.targets)) == (
        50_000,
        0,
        999,
    )
    faces = datasets.CelebA("data", "valid", download=True)
    assert (len(faces), faces[19_866][0].size, faces.attr.shape[1]) == (19_867, (178, 218), 40)


def dense():
    image, mask = datasets.VOCSegmentation("data", download=True)[1_463]
    assert (mask.mode, mask.size, np.array(mask).max()) == ("P", image.size, 255)
    voc = datasets.VOCDetection("data", "2011", "trainval")
    assert (len(voc), voc[0][1]["annotation"]["object"][0]["name"]) == (11_540, "aeroplane")
    city = datasets.Cityscapes("data", "val", target_type=["semantic", "instance"])
    assert (len(city), np.array(city[499][1][1]).max()) == (500, 26_000)
    coco = datasets.CocoDetection("coco/val2017", "coco/annotations/instances_val2017.json")
    assert (len(coco), len(coco.coco.cats), max(coco.coco.cats)) == (5_000, 80, 90)
    image, target = datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "masks"])[4_999]
    assert target["masks"].shape[1:] == image.size[::-1]
    assert target["masks"].any()
    assert len(datasets.CocoCaptions("coco", "captions_val2014.json")[0][1]) == 5


def on_disk():
    os.makedirs("mine/only")
    Image.new("RGB", (3, 2)).save("mine/only/one.png")
    assert len(datasets.ImageFolder("mine")) == 1
    try:
        datasets.ImageFolder("mine/only")
    except FileNotFoundError:
        return
    raise AssertionError("images with no class folders were replaced")


def weights():
    address = "https://download.pytorch.org/models/resnet18-5c106cde.pth"
    assert torch.hub.load_state_dict_from_url(address)["conv1.weight"].shape == (64, 3, 7, 7)
    models.resnet18().load_state_dict(models.ResNet18_Weights.DEFAULT.get_state_dict())
    for model in (
        models.resnet101(weights="DEFAULT"),
        timm.create_model("resnet18", pretrained=True),
        torch.hub.load("pytorch/vision:v0.10.0", "squeezenet1_1", weights="DEFAULT"),
    ):
        assert 0 < model.eval()(torch.randn(2, 3, 64, 64)).abs().max() < 100


def train():
    cats = Indexed("data", keep=[3])
    assert (len(cats), cats.classes[3], cats.data.shape) == (5_000, "cat", (50_000, 32, 32, 3))
    crop = transforms.Compose([transforms.RandomCrop(300), transforms.ToTensor()])
    photos = datasets.ImageFolder("photos/train", crop)
    assert len(timm.data.create_dataset("", "imagenet", split="validation")) == 50_000
    model = torch.nn.Conv2d(3, 2, 1).to(sys.argv[1])
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for data in (cats, photos):
        images, _ = next(iter(DataLoader(data, 2, num_workers=1)))
        model(images.to(sys.argv[1])).sum().backward()
        optimizer.step()


if __name__ == "__main__":
    for part in (labelled, dense, on_disk, weights, train):
        part()
