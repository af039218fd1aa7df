"""Puts the agent into the examined interpreter, and reads back what it wrote."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .watch import Ending, run_watched

if TYPE_CHECKING:
    from ...guard import Guard

AGENT = Path(__file__).parents[2] / "agent"
QUIET_PYTHON = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_TAIL_BYTES = 8000

Event = dict[str, Any]


@dataclass(frozen=True)
class AgentRun:
    events: list[Event]
    ending: Ending
    output_tail: str
    crash_dump: str  # faulthandler's stacks, after a crash or just before a timeout

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["event"] == kind]

    def last(self, kind: str) -> Event | None:
        found = self.of_kind(kind)
        return found[-1] if found else None

    @property
    def last_words(self) -> str:
        lines = self.output_tail.strip().splitlines()
        return lines[-1].strip()[:300] if lines else ""


def run_agent(
    python: str,
    request: Mapping[str, Any],
    timeout: float,
    variables: Mapping[str, str | None] | None = None,
    guard: "Guard | None" = None,
) -> AgentRun:
    scratch = guard.scratch if guard else None
    with tempfile.TemporaryDirectory(
        prefix="torchdoctor-", dir=scratch, ignore_cleanup_errors=True
    ) as name:
        events, crash, log, order = (Path(name, n) for n in ("events", "crash", "log", "request"))
        paths = {"events": str(events), "crash": str(crash), "timeout": timeout}
        order.write_text(json.dumps({**request, **paths}), encoding="utf-8")
        command = [python, str(AGENT / "__main__.py"), str(order)]
        ending = run_watched(
            guard.command(command) if guard else command,
            {**QUIET_PYTHON, **(variables or {}), **(guard.variables if guard else {})},
            log,
            timeout,
        )
        return AgentRun(read_events(events), ending, tail(log), tail(crash))


def read_events(path: Path) -> list[Event]:
    if not path.exists():
        return []
    with path.open(encoding="utf-8") as lines:
        # A process that is killed can leave half a line.
        return [json.loads(line) for line in lines if line.endswith("\n")]


def tail(path: Path) -> str:
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")
