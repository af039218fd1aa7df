"""What carries the agent into each Python of a command.

PYTHONPATH leads to our sitecustomize. Commands often replace it, so PYTHONPYCACHEPREFIX leads there
too, through a folder of bytecode that `second_way.py` prepares. That one also has a flag.
"""

from __future__ import annotations

import os
import re
from typing import Any, Sequence

PYTHON = re.compile(r"(python|pypy)[\d.]*t?w?(\.exe)?", re.IGNORECASE)
STARTUP = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup")
BYTECODE_FOLDER = "bytecode"  # in the request's
OWN_PREFIX_VARIABLE = "TORCHDOCTOR_PYCACHEPREFIX"  # what the user had
NAMES_VARIABLE = "TORCHDOCTOR_VARIABLES"  # of all that the tool has set
_IGNORES_VARIABLES = re.compile(r"-[a-bd-ln-zA-VYZ]*[IE].*")


def past_isolation(words: Sequence[Any], bytecode: str) -> list[Any]:
    """The command, with the flag for each `python -I` or `-E`, which read no variable."""
    texts = [os.fsdecode(word) for word in words]
    result = []
    for at, word in enumerate(words):
        result.append(word)
        if PYTHON.fullmatch(os.path.basename(texts[at])) and _is_isolated(texts[at + 1 :]):
            result.append(f"-Xpycache_prefix={bytecode}")
    return result


def _is_isolated(arguments: list[str]) -> bool:
    words = iter(arguments)
    for word in words:
        if _IGNORES_VARIABLES.fullmatch(word):
            return True
        if not re.match(r"-(?:[a-bd-ln-zA-Z]+$|[WX]|-.)", word):
            return False  # the script, -c or -m
        if word in ("-W", "-X"):
            next(words, None)
    return False
