"""Reads Python files and notebooks into facts, and runs none of their code."""

from .reader import Reader

__all__ = ["Reader"]
