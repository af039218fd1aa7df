"""Takes a LightningModule out of its Trainer."""

from __future__ import annotations

from typing import Any

from ...hooks import after_import


def skip_sanity_checks() -> None:
    """Their evaluation would be the first call, and withholding that ends the fit."""

    def skip(module: Any) -> None:
        module.Trainer._run_sanity_check = lambda _: None

    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(f"{package}.trainer.trainer", skip)


def silence_logging(model: Any) -> None:
    """`self.log` raises once the Trainer's loop is over."""
    for part in model.modules():
        if any(kind.__name__ == "LightningModule" for kind in type(part).__mro__):
            vars(part).update(dict.fromkeys(("log", "log_dict"), lambda *_, **__: None))
