"""Keeps data sets off the Hub, and stands in for its classic image sets."""

import os
import sys
from typing import Any

from ..adapter import Adapter, Context, not_pushing
from ..hooks import around
from ..stand_ins import announce, offered


def _patch_loading(module: Any, context: Context) -> None:
    @around(module, "load_dataset")
    def load(original: Any, /, path: Any, *args: Any, **options: Any) -> Any:
        from ..stand_ins import hub_data

        cache = options.get("cache_dir") or module.config.HF_DATASETS_CACHE
        table = hub_data.absent_table(path, cache)
        if not table:
            return original(path, *args, **options)
        if not context.request.stand_ins:
            with offered(context, path, "data"):
                return original(path, *args, **options)
        announce(context, path, "data")
        folder = hub_data.write(table, sys.modules["datasets"])
        # Each has one configuration, whose name a folder does not know.
        own = {**options, "cache_dir": os.path.join(folder, ".cache")}
        own.pop("name", None)
        return original(folder, None, *args[1:], **own)


ADAPTERS = [
    Adapter("datasets.load", _patch_loading),
    Adapter("datasets.arrow_dataset", not_pushing("Dataset")),
    Adapter("datasets.dataset_dict", not_pushing("DatasetDict")),
    Adapter("datasets.dataset_dict", not_pushing("IterableDatasetDict")),
    Adapter("datasets.iterable_dataset", not_pushing("IterableDataset")),
]
