"""Phrases that rules and reports share."""

from collections.abc import Sequence

PHASE_NAMES = {"eval": "evaluation", "save": "save"}


def listed(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """As in: a, b and 3 more."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    """As in: 1 file, 2 files."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
