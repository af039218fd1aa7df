"""Stand-ins for timm's pretrained weights, and for the folders that its own reader walks."""

from __future__ import annotations

import os
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stand_ins import announce, offered

_HUB_FILES = ("model.safetensors", "pytorch_model.bin", "open_clip_model.safetensors")


def _patch_weights(builder: Any, context: Context) -> None:
    def load(original: Any, model: Any, pretrained_cfg: Any = None, *args: Any, **rest: Any) -> Any:
        config = pretrained_cfg or getattr(model, "pretrained_cfg", None) or {}
        source, place = builder._resolve_pretrained_source(config)
        if not _is_absent(source, place, rest.get("cache_dir")):
            return original(model, pretrained_cfg, *args, **rest)
        name = ".".join(filter(None, (config.get("architecture"), config.get("tag"))))
        name = name or type(model).__name__
        if not context.request.stand_ins:
            with offered(context, name, "weights"):
                return original(model, pretrained_cfg, *args, **rest)
        from ..stand_ins.weights import settle

        announce(context, name, "weights")
        return settle(model, context)

    around(builder, "load_pretrained")(load)
    around(builder, "load_custom_pretrained")(load)


def _is_absent(source: str, place: Any, cache: Any) -> bool:
    if source == "url":
        import torch.hub

        folder = cache or os.path.join(torch.hub.get_dir(), "checkpoints")
        file = (
            os.path.basename(torch.hub.urlparse(place).path) if isinstance(place, str) else place[1]
        )
        return not os.path.exists(os.path.join(folder, file))
    if source != "hf-hub":
        return False
    from huggingface_hub import try_to_load_from_cache

    repository, *files = [place] if isinstance(place, str) else place
    repository, _, revision = repository.partition("@")
    files += [os.path.splitext(file)[0] + ".safetensors" for file in files]
    found = (
        try_to_load_from_cache(repository, file, cache_dir=cache, revision=revision or None)
        for file in (*files, *_HUB_FILES)
    )
    return not any(isinstance(path, str) for path in found)


def _patch_reader(factory: Any, context: Context) -> None:
    @around(factory, "create_reader")
    def create(original: Any, /, name: str, root: Any = None, *args: Any, **options: Any) -> Any:
        from ..stand_ins import folders
        from ..stand_ins.sample import Sample, stretch

        try:
            return original(name, root, *args, **options)
        except (AssertionError, RuntimeError) as error:
            if "/" in name or not root or os.path.isfile(root) or not folders.is_absent(root):
                raise
            contents = folders.guess(root)
            announce(context, contents.name, "data")
            if not context.request.stand_ins:
                raise error from FileNotFoundError(root)  # its own assertion says nothing
        sample = Sample()
        length = contents.write(sample)
        reader = original(name, sample.root, *args, **{**options, "class_map": None})
        stretch(reader, len(reader), length)
        return reader


def _patch_splits(factory: Any, context: Context) -> None:
    """Where no split has a folder, timm would give the reader the one above them."""

    def create(original: Any, /, name: str, root: Any = None, *args: Any, **options: Any) -> Any:
        from ..stand_ins.folders import is_absent

        if root and "/" not in name and not os.path.isfile(root) and is_absent(root):
            root = os.path.join(
                root, (args[0] if args else options.get("split", "validation")) or ""
            )
        return original(name, root, *args, **options)

    if context.request.stand_ins:
        around(factory, "create_dataset")(create)


ADAPTERS = [
    Adapter("timm.data.dataset_factory", _patch_splits),
    Adapter("timm.models._builder", _patch_weights),
    Adapter("timm.data.readers.reader_factory", _patch_reader),
]
