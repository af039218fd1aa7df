"""Stand-ins for torchvision's data sets. Its weights come through torch.hub."""

from __future__ import annotations

import functools
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around


def _patch_datasets(datasets: Any, context: Context) -> None:
    from ..stand_ins.datasets import stand_in_for
    from ..stand_ins.sample import PREFIX
    from ..stand_ins.vision import LAYOUTS

    for place, layout in LAYOUTS.items():
        module, _, name = place.partition(".")
        if kind := getattr(getattr(datasets, module, None), name, None):
            stand_in_for(kind, functools.partial(_plan_known, layout), context)
    stand_in_for(datasets.ImageFolder, _plan_folder, context)
    if context.request.stand_ins:

        @around(datasets.utils, "check_md5")
        def check_md5(check: Any, fpath: Any, *args: Any, **options: Any) -> Any:
            return PREFIX in str(fpath) or check(fpath, *args, **options)


def _plan_known(layout: Any, asked: Any) -> Any:
    kinds = type(asked.self).__mro__
    name = next(kind.__name__ for kind in kinds if kind.__module__.startswith("torchvision."))
    return name, lambda sample: layout(sample, asked)


def _plan_folder(asked: Any) -> Any:
    from ..stand_ins import folders

    if not folders.is_absent(asked.root):
        return None
    contents = folders.guess(asked.root, asked.transform)
    return contents.name, contents.write


ADAPTERS = [Adapter("torchvision.datasets", _patch_datasets)]
