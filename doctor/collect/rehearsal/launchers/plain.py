"""Any program on the PATH, started as it is typed."""

import re
import shlex
import shutil
from pathlib import Path

from ....base.errors import UsageError
from ..launch import PYTHON, Launch


def prepare(words: tuple[str, ...]) -> Launch:
    """Takes whatever no other launcher has."""
    if not shutil.which(words[0]):
        hint = f" Did you mean: python {shlex.quote(words[0])}" if words[0].endswith(".py") else ""
        hint = " Set variables with env: -- env NAME=VALUE python ..." if "=" in words[0] else hint
        raise UsageError(f"'{words[0]}' is not a command that can be run here.{hint}")
    if PYTHON.fullmatch(Path(words[0]).name):
        for word in words[1:]:
            if re.fullmatch(r"-[bBdOqsuv]*[IES][bBdEIOqsSuv]*", word):
                raise UsageError(f"Python's {word} keeps the virtual device out. Leave it off.")
            if not word.startswith("-") or word in ("-m", "-c"):
                break
    return Launch(words)
