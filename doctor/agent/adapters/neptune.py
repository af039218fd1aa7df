"""Keeps Neptune offline."""

from ..adapter import Adapter, overruling

ADAPTERS = [Adapter("neptune", overruling("init_run", mode="offline"))]
