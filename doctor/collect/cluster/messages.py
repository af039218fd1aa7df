"""What a rank tells rank 0 of its machine, and the nodes that rank 0 makes of all it heard."""

import socket
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ...agent.protocol.cluster import Gathered, Heard, Reducing
from ...facts import Environment, Finding, Plan, Skipped
from ...facts.node import AllReduce, Node, Presence
from ..recorded.snapshot import decode_fact
from .meeting import Meeting


@dataclass(frozen=True)
class Answers:
    """The rules' answers for one target."""

    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    checked: tuple[str, ...]


@dataclass(frozen=True)
class Checkup:
    ready: bool = False  # to join the all-reduce
    gpu: int | None = None
    environment: Environment | None = None
    answers: tuple[Answers, ...] = ()
    plan: Plan | None = None
    problem: str | None = None
    misused: bool = False  # the problem is with a flag

    def as_json(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, enc_hook=str, str_keys=True))


def nodes_of(meeting: Meeting, size: int) -> tuple[list[Node], dict[int, Checkup]]:
    """A node for every rank, heard or not, and the checkups of those that sent one."""
    run = meeting.run
    heard = {(said.kind, said.rank): said.body for said in (run.all(Heard) if run else ())}
    if meeting.own:
        heard["facts", 0] = meeting.own
    heard.setdefault(("hello", 0), {"host": socket.gethostname()})
    reducing, gathered = (run.last(Reducing), run.last(Gathered)) if run else (None, None)
    checkups = {rank: _checkup(body) for (kind, rank), body in heard.items() if kind == "facts"}

    def presence(rank: int) -> Presence:
        gone, alive = heard.get(("gone", rank)), meeting.alive.get(rank)
        if alive is not None and ("hello", rank) not in heard:
            return "unheard" if alive else "absent"  # the living were only slow
        if ("sum", rank) not in heard and (
            gone == "died" or alive is False or (gathered and rank in gathered.lost)
        ):
            return "lost"
        if (gone and ("sum", rank) not in heard) or not (gathered or rank == 0 or rank in checkups):
            return "unheard"
        return "present" if ("hello", rank) in heard else "absent"

    def node(rank: int) -> Node:
        checkup = checkups.get(rank, Checkup())
        host = heard.get(("hello", rank), {}).get("host")
        found = Node(rank, presence(rank), host, checkup.environment, checkup.gpu, checkup.problem)
        if not reducing:
            return found
        own = {"error": meeting.problem} if rank == 0 and not gathered else {}
        result = heard.get(("sum", rank), own)
        return replace(found, all_reduce=AllReduce(reducing.backend, **result))

    return list(map(node, range(size))), checkups


def _checkup(body: Any) -> Checkup:
    try:
        return msgspec.convert(body, Checkup, dec_hook=decode_fact, str_keys=True)
    except (msgspec.MsgspecError, ValueError) as error:
        return Checkup(problem=f"Its answer is not one of this torchdoctor's ({error}).")
