"""Stand-ins for what torch.hub downloads, which includes model_zoo's and torchvision's weights."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stand_ins import ABSENT, announce, decline, offered

# Repositories whose entry points an installed package has too: the package, and its factory.
_INSTALLED = {
    "pytorch/vision": ("torchvision", "torchvision.models", "get_model"),
    "huggingface/pytorch-image-models": ("timm", "timm", "create_model"),
    "rwightman/pytorch-image-models": ("timm", "timm", "create_model"),
}
_OPTIONS_OF_LOAD = ("source", "trust_repo", "force_reload", "verbose", "skip_validation")


def _patch_checkpoints(hub: Any, context: Context) -> None:
    @around(hub, "load_state_dict_from_url")
    def load(download: Any, url: Any, model_dir: Any = None, *args: Any, **options: Any) -> Any:
        from urllib.parse import urlparse

        address = urlparse(url)
        named = args[3] if len(args) > 3 else options.get("file_name")
        name = named or os.path.basename(address.path)
        folder = os.path.join(hub.get_dir(), "checkpoints") if model_dir is None else model_dir
        if address.scheme == "file" or os.path.exists(os.path.join(folder, name)):
            return download(url, model_dir, *args, **options)
        if not context.request.stand_ins:
            with offered(context, name, "weights"):
                return download(url, model_dir, *args, **options)
        from ..stand_ins.weights import Unknown, checkpoint_at

        announce(context, name, "weights")
        return Unknown() if _in_torchvision_builder() else checkpoint_at(url)


def _patch_modules(_: Any, context: Context) -> None:
    if context.request.stand_ins:
        from ..stand_ins.weights import accept_unknown

        accept_unknown(context)


def _in_torchvision_builder() -> bool:
    """It has just made the model, so a second one would be wasted."""
    frame: Any = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("torchvision.models."):
        frame = frame.f_back
    # The nearest is the weights' own get_state_dict, which a program can call as well.
    if frame and frame.f_code.co_name == "get_state_dict":
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__", "").startswith("torchvision.models."))


def _patch_repositories(hub: Any, context: Context) -> None:
    @around(hub, "load")
    def load(original: Any, /, repo_or_dir: Any, model: Any, *args: Any, **options: Any) -> Any:
        if options.get("source", "github").lower() != "github" or _is_cached(hub, repo_or_dir):
            return original(repo_or_dir, model, *args, **options)
        package, module, factory = _INSTALLED.get(repo_or_dir.partition(":")[0], ("", "", ""))
        if not package or args or not importlib.util.find_spec(package):
            try:
                return original(repo_or_dir, model, *args, **options)
            except ABSENT:
                if not _is_cached(hub, repo_or_dir):
                    decline(context, f"{model} of {repo_or_dir}", "its code is not on disk")
                raise
        name = f"{model} of {repo_or_dir} (built by the installed {package})"
        if not context.request.stand_ins:
            with offered(context, name, "weights"):
                return original(repo_or_dir, model, **options)
        announce(context, name, "weights")
        own = {key: value for key, value in options.items() if key not in _OPTIONS_OF_LOAD}
        return getattr(importlib.import_module(module), factory)(model, **own)


def _is_cached(hub: Any, repository: str) -> bool:
    name, _, ref = repository.partition(":")
    folders = (
        f"{name}_{each}".replace("/", "_") for each in ([ref] if ref else ["main", "master"])
    )
    return any(os.path.isdir(os.path.join(hub.get_dir(), folder)) for folder in folders)


ADAPTERS = [
    Adapter("torch.hub", _patch_checkpoints),
    Adapter("torch.hub", _patch_repositories),
    Adapter("torch", _patch_modules),
]
