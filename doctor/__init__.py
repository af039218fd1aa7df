"""A preflight doctor for PyTorch. These names and `torchdoctor.plugin` are public; no others."""

from typing import TYPE_CHECKING, Any

from .base.errors import UsageError
from .base.version import __version__ as __version__

if TYPE_CHECKING:
    from .api import CheckFailed, Result, check

__all__ = ["CheckFailed", "Result", "UsageError", "check"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api  # which the command line need not pay for

    return getattr(api, name)
