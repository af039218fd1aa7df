"""The command line: parse, call, exit."""

import atexit
import gc
import importlib
import os
import signal
import sys
from typing import NoReturn

from ..base.errors import UsageError
from ..base.printable import printable

_USAGE, _INCOMPLETE, _INTERRUPTED = 2, 3, 130


def main() -> NoReturn:
    if sys.argv[1:2] == ["cluster"] and sys.platform != "win32":
        # Until the command can answer it, or a rank that fails early costs rank 0 its report.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    # Start-up makes many objects and no garbage, and the end need not look for any.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # As an exception, so that the rehearsal's processes are ended on the way out.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    try:
        from .parser import parse
        from .settings import with_settings

        arguments = with_settings(parse(sys.argv[1:]))
        # Each command pays only for its own imports.
        sys.exit(importlib.import_module(f"{__name__}.{arguments.command}").main(arguments))
    except UsageError as error:
        _stop(str(error), _USAGE)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except Exception as error:
        if os.environ.get("TORCHDOCTOR_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {error}"
        _stop(f"internal fault ({cause}). TORCHDOCTOR_DEBUG=1 shows where.", _INCOMPLETE)


def _stop(message: str, code: int) -> NoReturn:
    print(f"torchdoctor: error: {' '.join(printable(message).split())}", file=sys.stderr)
    sys.exit(code)
