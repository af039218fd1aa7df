"""A function for each command. Its docstring is its help, and it pays for its own imports alone."""

import os
import signal
import sys
import threading
from functools import partial

from ..base.errors import UsageError
from ..base.text_file import write_text
from ..engine.plugins import check_ids, load_rules
from ..reports.terminal import terminal
from . import INCOMPLETE, say
from .options import Settings
from .output import check_outputs, deliver, spinner
from .request import request_from

_REPORT_SECONDS = 3


def check(settings: Settings) -> int:
    """Check this environment, a model or source files against a target device."""
    from ..commands.check import check

    request = request_from(settings)
    inits = [*settings.init, *(item for entry in settings.models for item in entry.get("init", ()))]
    read = [*(item.partition("@")[2] for item in inits), *(m.source for m in request.models)]
    return deliver(settings, partial(check, request), *read, *settings.paths, settings.requirements)


def run(settings: Settings) -> int:
    """Rehearse a training command, unchanged, on a target device."""
    from ..collect.rehearsal.command import parse_command
    from ..commands.run import run

    command = parse_command(settings.words, settings.steps, settings.whole)
    work = partial(run, request_from(settings), command)
    return deliver(settings, work, *command.words, spins=not settings.show_output)


def explain(settings: Settings) -> int:
    """Diagnose a failure from its log or traceback."""
    from ..commands.explain import explain

    name = "-" if settings.log is None else settings.log
    if name == "-" and (sys.stdin is None or (settings.log is None and sys.stdin.isatty())):
        raise UsageError("explain needs a log: name a file, or pipe one in. To paste one, pass -.")
    work = partial(explain, request_from(settings), name)
    # A spinner would draw over what is being pasted.
    return deliver(settings, work, "/dev/stdin" if name == "-" else name, spins=name != "-")


def snapshot(settings: Settings) -> int:
    """Record this machine, with nothing that tells whose it is, for --env."""
    from ..commands.snapshot import snapshot

    check_outputs(settings)
    with spinner() as progress:
        text = snapshot(request_from(settings), progress)
    if settings.output is None:
        sys.stdout.write(text)
    else:
        write_text("--output", settings.output, text)
    _name_broken_plugins()
    return 0


def rules(settings: Settings) -> int:
    """List the rules, or print one rule's page."""
    from ..reports.rule_page import rule_page

    known = {rule.id: rule for rule in load_rules()[0]}
    check_ids("rules", [] if settings.rule is None else [settings.rule])
    if settings.rule is None:
        for rule in known.values():
            print(f"{rule.id:<26} {rule.summary}")
    elif console := terminal():
        from rich.markdown import Markdown

        console.print(Markdown(rule_page(known[settings.rule])))
    else:
        print(rule_page(known[settings.rule]), end="")
    _name_broken_plugins()
    return 0


def cluster(settings: Settings) -> int:
    """Check every node of a job. Start it once for each rank."""
    stop = _outlive_the_first_signal()  # before the imports: another rank can fail at any moment
    from ..collect.cluster.place import read_place
    from ..commands.cluster import attend, report_of

    request, place = request_from(settings), read_place(os.environ)
    meet = partial(attend, place, request, stop)
    if place.rank == 0:
        return deliver(settings, lambda _: report_of(meet(), place.size, request), spins=False)
    meeting = meet()
    if meeting.handed_over:
        return 0
    # A launcher ends the job when a rank fails, so only the loss of rank 0 is worth failing for.
    if not meeting.misses_leader:
        say(f"rank {place.rank}: {meeting.problem}")
        return 0
    lost = "rank 0 never arrived, or died on the way, so there may be no report."
    say(f"rank {place.rank}: {lost} {meeting.problem or ''}")
    stop.wait(_REPORT_SECONDS)  # its agent may have gone while it still writes
    return INCOMPLETE


def _outlive_the_first_signal() -> threading.Event:
    """When one rank dies, torchrun sends SIGTERM to the rest, who must still say which it was."""
    stop = threading.Event()
    # From a thread, since a handler that takes the event's lock could find it held.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    return stop


def _name_broken_plugins() -> None:
    if broken := load_rules()[1]:
        say(f"warning: {' '.join(skip.reason for skip in broken)}")


COMMANDS = {call.__name__: call for call in (check, run, explain, snapshot, cluster, rules)}
