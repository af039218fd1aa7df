"""Any program on the PATH, started as it is typed."""

import shlex
import shutil

from ....base.errors import UsageError
from ..launch import Launch


def prepare(words: tuple[str, ...]) -> Launch:
    """Takes whatever no other launcher has."""
    if not shutil.which(words[0]):
        hint = f" Did you mean: python {shlex.quote(words[0])}" if words[0].endswith(".py") else ""
        hint = " Set variables with env: -- env NAME=VALUE python ..." if "=" in words[0] else hint
        raise UsageError(f"'{words[0]}' is not a command that can be run here.{hint}")
    return Launch(words)
