"""Keeps MLflow to the store that is thrown away."""

import os
from typing import Any

from ..adapter import Adapter, Context

_STORE = os.environ.get("MLFLOW_TRACKING_URI")  # read before the program can change it


def _pin(module: Any, _: Context) -> None:
    """Both set_tracking_uri and a client's own address end up in these."""
    if _STORE:
        module.get_tracking_uri = module._resolve_tracking_uri = lambda *_, **__: _STORE


ADAPTERS = [Adapter("mlflow.tracking._tracking_service.utils", _pin)]
