"""Which of the workers in a file are spawned, and not forked."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.version import Version

from torchdoctor.facts import Environment
from torchdoctor.facts.scanned import Scanned
from torchdoctor.facts.source import Kind, Sighting

_NO_MORE_FORKING = Version("3.14")  # from here on Linux uses a fork server, which pickles too


def spawned(environment: Environment, source: Scanned, kind: Kind) -> Iterator[Sighting]:
    """The call's own choice counts, or else the program's, and then the system's."""
    python = environment.interpreter.version
    forks = source.system == "Linux" and not (python and python >= _NO_MORE_FORKING)
    usual = "fork" if forks else "spawn"
    for sighting in source.saw(kind):
        method = usual if sighting.details["method"] is None else sighting.details["method"]
        if method == "" and not forks:
            yield replace(sighting, doubt="That holds unless they are told to fork.")
        elif method not in ("", "fork"):
            yield sighting
