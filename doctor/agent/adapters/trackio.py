"""Keeps Trackio local."""

import os
from typing import Any

from ..adapter import Adapter, overruling

_REMOTES = ("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url")


def _forget_remotes(*_: Any) -> None:
    """It takes even an empty value for an address, so the tool cannot blank these."""
    for remote in _REMOTES:
        os.environ.pop(f"TRACKIO_{remote.upper()}", None)


ADAPTERS = [
    Adapter("trackio", _forget_remotes),
    Adapter("trackio", overruling("init", **dict.fromkeys(_REMOTES))),
]
