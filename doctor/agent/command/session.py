"""One process of the command. Nothing heavy happens unless it imports torch."""

import atexit
import gc
import os
import sys
from typing import Any

from .. import lifecycle
from ..adapter import Context
from ..events import Events
from ..hooks import after_import, around
from ..protocol.tasks import FOLDER_VARIABLE
from ..stops import report_failure, watch_for_crashes
from ..tasks import read_request


def start() -> None:
    """Called as Python starts, before the program's first line."""
    try:
        folder = os.environ[FOLDER_VARIABLE]
        request = read_request(folder)
    except (KeyError, OSError):  # a daemon that has outlived its rehearsal
        return
    context = lifecycle.begin(request, Events(folder))
    after_import("torch", lambda _: _attach(context, folder))
    after_import("torch._dynamo", lambda _: None)  # only so that it loads as fast as torch


def _attach(context: Context, folder: str) -> None:
    gc.freeze()  # torch's own objects, which every later collection would walk
    lifecycle.note_mps_fallback(context)
    watch_for_crashes(folder)
    try:
        watch = lifecycle.attach(context)
        from .progress import Progress

        progress = context.progress = Progress(context)
        progress.install(watch)
    except Exception as error:
        report_failure(context.events, error)
        os._exit(1)  # or the command would train in earnest
    context.events.enter("forward")

    @around(sys, "excepthook")
    def report_and_show(show: Any, kind: Any, error: BaseException, traceback: Any) -> None:
        if progress.was_cut and isinstance(error, StopIteration):
            progress.stop()
        report_failure(context.events, error, "command")
        show(kind, error, traceback)

    atexit.register(gc.freeze)  # or Python spends a second on taking torch apart
    atexit.register(lifecycle.sum_up, context)
