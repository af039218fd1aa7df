"""Keeps Comet offline."""

from ..adapter import Adapter, overruling

ADAPTERS = [Adapter("comet_ml", overruling("start", online=False))]
