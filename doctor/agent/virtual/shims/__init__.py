"""Stand-ins for the parts of torch that no mode sees. Each probes for what it replaces."""

import sys
from typing import Any


def replace(owner: Any, **values: Any) -> None:
    """Replaces the attributes that this release has, and invents none."""
    for name, value in values.items():
        original = getattr(owner, name, None)
        if original is None:
            continue
        value = _distinct(value, name, original)
        setattr(owner, name, value)
        # torch.cuda re-exports from submodules, whose own functions call one another.
        home = sys.modules.get(getattr(original, "__module__", ""))
        inside = home and home.__name__.startswith(f"{getattr(owner, '__name__', '')}.")
        if inside and getattr(home, name, None) is original:
            setattr(home, name, value)


def _distinct(value: Any, name: str, original: Any) -> Any:
    """torch._dynamo, which optimizers import, refuses one object under two of torch's names."""
    if isinstance(value, type):
        return type(name, (value,), {"__module__": value.__module__})

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return value(*args, **kwargs)

    stand_in.__name__ = stand_in.__qualname__ = name
    if hasattr(original, "__wrapped__"):  # it also looks behind an lru_cache
        vars(stand_in)["__wrapped__"] = _distinct(value, name, None)
    return stand_in


def answer(value: Any) -> Any:
    """A function that takes anything, and gives this."""

    def constant(*args: Any, **kwargs: Any) -> Any:
        return value

    return constant
