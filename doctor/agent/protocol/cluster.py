"""The request to meet the other ranks of a job, and what comes of it."""

from __future__ import annotations

from typing import Any

from .base import Event, Record


class Place(Record):
    rank: int
    size: int
    local_rank: int
    address: str
    port: int
    launcher_has_store: bool = False
    attempt: str = "0"
    from_slurm: bool = False


class Join(Record):
    place: Place
    host: str
    tool: int  # the process that asks
    imported: str  # a file, which the agent makes once it has torch
    facts: str  # a file, which the tool makes once it has examined this machine
    stop: str  # a file, which the tool makes when the launcher ends the job
    wait: float  # for the other ranks to come
    patience: float  # for each later stage
    reduces: bool = False  # this is the examined interpreter, so its all-reduce counts


class Connected(Event):
    """To the store."""


class Heard(Event):
    kind: str  # hello, facts, sum or gone
    rank: int
    body: Any  # as JSON, since another rank can run another release of torchdoctor


class HandedOver(Event):
    """Rank 0 has heard this rank to the end."""


class Reducing(Event):
    backend: str


class Gathered(Event):
    lost: list[int]
