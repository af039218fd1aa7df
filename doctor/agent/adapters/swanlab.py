"""Keeps SwanLab off."""

from ..adapter import Adapter, overruling

ADAPTERS = [Adapter("swanlab", overruling("init", mode="disabled"))]
