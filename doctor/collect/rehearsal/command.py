"""Rehearses the user's own command, with the agent in every Python process that it starts."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import UsageError
from ...facts import Environment, Failure, Target, Trace
from ..processes.agent_run import AGENT, QUIET_PYTHON, AgentRun, Event, tail
from ..processes.patched_sources import encoded, reading_served
from ..processes.watch import Ending, run_watched
from .options import RehearsalOptions, describe_target, variables_for
from .real_step import with_real_step
from .traces import read_trace, with_guard

INTERRUPTED = "interrupted"
DEFAULT_STEPS = 8
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?w?(\.exe)?", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    steps: int | None = None  # None allows a little more than the default, to reach an evaluation


def parse_command(words: Sequence[str], steps: int | None) -> Command:
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise UsageError("Name the command, as in: torchdoctor run --device mps -- python train.py")
    if steps is not None and steps < 1:
        raise UsageError("--steps must be at least 1.")
    if not shutil.which(words[0]):
        hint = f" Did you mean: python {shlex.quote(words[0])}" if words[0].endswith(".py") else ""
        hint = " Set variables with env: -- env NAME=VALUE python ..." if "=" in words[0] else hint
        raise UsageError(f"'{words[0]}' is not a command that can be run here.{hint}")
    if _PYTHON.fullmatch(Path(words[0]).name):
        for word in words[1:]:
            if re.fullmatch(r"-[bBdOqsuv]*[IES][bBdEIOqsSuv]*", word):
                raise UsageError(f"Python's {word} keeps the virtual device out. Leave it off.")
            if not word.startswith("-") or word in ("-m", "-c"):
                break
    return Command(tuple(words), steps)


def interpreter_of(command: Command) -> str | None:
    """Where the command is Python, or a script that names one."""
    program = shutil.which(command.words[0]) or ""
    if _PYTHON.fullmatch(Path(program).name):
        return program
    try:
        with open(program, "rb") as file:
            first = file.readline(1000).decode(errors="replace").strip()
    except OSError:
        return None
    named = first.removeprefix("#!").split() if first.startswith("#!") else []
    return next((shutil.which(word) for word in named if _PYTHON.fullmatch(Path(word).name)), None)


def rehearse_command(
    here: Environment,
    target: Target,
    command: Command,
    timeout: float,
    progress: Callable[[str], None],
    options: RehearsalOptions,
    judged: Environment,
) -> Trace:
    def attempt(virtual: bool) -> tuple[AgentRun, Trace]:
        title = (
            f"Rehearsing on a virtual {target.name}" if virtual else f"Running on {target.device}"
        )
        progress(title)
        with options.guard(insist=True) as guard, reading_served(options.served):
            events = _EventFolder(
                guard.scratch / "events", lambda step: progress(f"{title}: step {step}")
            )
            log, crash, order = (guard.scratch / name for name in ("log", "crash", "request"))
            request = {
                "events": str(events.folder),
                "crash": str(crash),
                "virtual": virtual,
                "target": describe_target(target, options, here, judged),
                "steps": command.steps or DEFAULT_STEPS,
                "served": encoded(options.served),
                "overtime": command.steps is None,
            }
            order.write_text(json.dumps(request), encoding="utf-8")
            path = os.pathsep.join(
                filter(None, (str(AGENT / "startup"), os.environ.get("PYTHONPATH")))
            )
            variables = {**QUIET_PYTHON, **variables_for(target, here, virtual), **guard.variables}
            variables |= {"PYTHONPATH": path, "TORCHDOCTOR_REQUEST": str(order)}
            try:
                ending = run_watched(
                    guard.command(command.words), variables, log, timeout, events.poll
                )
            except KeyboardInterrupt:
                ending = Ending(None, INTERRUPTED)
            except OSError as error:
                raise UsageError(f"Cannot start '{command.words[0]}': {error.strerror}.") from error
            events.poll()
            run = AgentRun(events.merged(ending), ending, tail(log), tail(crash))
            return run, with_guard(_trace_of(run, command), run, guard)

    run, trace = attempt(virtual=True)
    if run.ending.code is None or not run.last("attached"):
        return trace
    return with_real_step(trace, target, options, lambda: attempt(virtual=False)[1])


def _trace_of(run: AgentRun, command: Command) -> Trace:
    attached = run.of_kind("attached")
    trace = read_trace(run, attached[-1]["torch"] if attached else "")
    trace = replace(
        trace, command=command.words, interpreter=attached[-1]["executable"] if attached else None
    )
    if run.ending.reason == INTERRUPTED:
        return replace(trace, failure=Failure(INTERRUPTED, "Ctrl-C was pressed"))
    if trace.failure:
        stage = "virtual device" if trace.failure.stage == "virtual device" else "command"
        return replace(trace, failure=replace(trace.failure, stage=stage))
    if not run.last("python"):
        lacking = "it started no Python that reads PYTHONPATH"
    elif not attached:
        lacking = "it never loaded torch"
    elif not {"backward", "optimizer"} & set(trace.phases):
        lacking = "it never reached a training step"
    else:
        return trace
    return replace(trace, failure=Failure("nothing", lacking))


class _EventFolder:
    """One file for each process, read as it grows."""

    def __init__(self, folder: Path, on_step: Callable[[int], None]) -> None:
        folder.mkdir()
        self.folder, self._on_step = folder, on_step
        self._read: dict[Path, int] = {}
        self._events: list[Event] = []
        self._enough = False

    def poll(self) -> bool:
        for path in sorted(self.folder.iterdir()):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                whole, newline, _ = file.read().rpartition(b"\n")
            self._read[path] = self._read.get(path, 0) + len(whole + newline)
            for event in map(json.loads, whole.splitlines()):
                self._events.append(event)
                self._enough |= event["event"] == "enough"
                if event["event"] == "step":
                    self._on_step(event["count"])
        return self._enough

    def merged(self, ending: Ending) -> list[Event]:
        """Of several failures the first is the cause, and launchers only repeat it."""
        failures = [event for event in self._events if event["event"] == "failure"]
        others = [event for event in self._events if event["event"] != "failure"]
        return [*others, *failures[:1], *[{"event": "done"}] * (ending.code == 0)]
