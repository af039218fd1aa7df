"""Tables about torch, GPUs and packages, with typed look-ups. docs/tables.md gives the sources."""

import json
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> Any:
    """A file of data/, read on first use. It is shared, so callers must not change it."""
    return json.loads((Path(__file__).parent / "data" / f"{name}.json").read_text(encoding="utf-8"))
