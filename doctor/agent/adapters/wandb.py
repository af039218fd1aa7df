"""Keeps Weights & Biases off."""

from ..adapter import Adapter, overruling

ADAPTERS = [Adapter("wandb", overruling("init", mode="disabled"))]
