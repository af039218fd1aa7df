"""The ways in which a rehearsal stops early."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import sys

from .events import Events
from .protocol.base import NOWHERE, Site
from .sites import of_exception

_LONGEST_MESSAGE = 600


class Misnamed(Exception):
    """A flag names something that does not exist."""


class NeedsFlag(Exception):
    """The model cannot be built or fed until the user says more."""

    def __init__(self, message: str, site: Site = NOWHERE) -> None:
        super().__init__(message)
        self.site = site


def summarise(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"the code called sys.exit({error.code!r})"[:_LONGEST_MESSAGE]
    try:
        text = str(error)
        if "Traceback (most recent call last)" in text:  # a worker's, whose last line says it
            text = text.strip().splitlines()[-1]
        return " ".join(text.split())[:_LONGEST_MESSAGE] or "(no message)"
    except Exception:
        return "(unprintable message)"


def report_failure(events: Events, error: BaseException, stage: str | None = None) -> None:
    events.emit(
        "failure",
        stage=stage or events.stage,
        exception=type(error).__name__,
        message=summarise(error),
        site=of_exception(error),
    )


def watch_for_crashes(path: str, timeout: float | None = None) -> None:
    """Leaves the stack in this file, on a crash or just before the timeout."""
    crash = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(crash, all_threads=False)
    if timeout:
        faulthandler.dump_traceback_later(max(timeout - 1, 0.1), file=crash)
    if sys.platform != "win32":
        import resource

        # A crash must not leave a core file in the user's folder.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
