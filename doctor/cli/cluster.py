"""`torchdoctor cluster`."""

import os
import signal
import sys
import threading
from argparse import Namespace

from ..base.errors import UsageError
from ..base.printable import printable

_INCOMPLETE = 3
_REPORT_SECONDS = 3


def main(arguments: Namespace) -> int:
    stop = _outlive_the_first_signal()  # before the imports: another rank can fail at any moment
    from ..collect.cluster.place import read_place
    from ..commands.cluster import attend, report_of
    from .options import request_from
    from .output import check_outputs, deliver

    if arguments.env is not None:
        raise UsageError("cluster examines the machines that it runs on, so it takes no --env.")
    place, request = read_place(os.environ), request_from(arguments)
    if place.rank == 0:
        check_outputs(arguments, ())
    meeting = attend(place, request, stop)
    if place.rank == 0:
        return deliver(report_of(meeting, place.size, request), arguments)
    if meeting.handed_over:
        return 0
    # A launcher ends the job when a rank fails, so only the loss of rank 0 is worth failing for.
    misses_leader = meeting.misses_leader
    said = "rank 0 never arrived, or died on the way, so there may be no report"
    said = f"{said}. {meeting.problem or ''}" if misses_leader else str(meeting.problem)
    print(f"torchdoctor: rank {place.rank}: {printable(said).strip()}", file=sys.stderr, flush=True)
    if not misses_leader:
        return 0
    stop.wait(_REPORT_SECONDS)  # its agent may have gone while it still writes
    return _INCOMPLETE


def _outlive_the_first_signal() -> threading.Event:
    """When one rank dies, torchrun sends SIGTERM to the rest, who must still say which it was."""
    stop = threading.Event()
    # From a thread, since a handler that takes the event's lock could find it held.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    return stop
