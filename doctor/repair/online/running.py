"""Runs an installer within a time and download limit, and keeps credentials out of its words."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...base.text_file import parse_toml
from ...collect.processes.agent_run import QUIET_PYTHON
from ...collect.processes.watch import run_watched
from ...facts import Interpreter

MOST_BYTES = 300 * 10**6
_UNITS = {"k": 10**3, "M": 10**6, "G": 10**9}
_DOWNLOAD = re.compile(r"Downloading \S+ \(([\d.]+) ?([kMG])i?B\)")
_URL = re.compile(r"([a-z][a-z0-9+]*://)(\S*@)?([\w.:\[\]-]*)[^\s'\"`)]*", re.IGNORECASE)
_LOGIN = re.compile(r"://(\S*)@")
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 4
_LONGEST_QUOTE = 400
_PLAIN = {**QUIET_PYTHON, "NO_COLOR": "1", "FORCE_COLOR": None, "PYTHONIOENCODING": "utf-8"}


class Unproved(Exception):
    """Its text completes "it is not proved, because ...", and is fit for a report."""


class Runner:
    def __init__(self, scratch: Path, seconds: float) -> None:
        self.scratch, self.seconds = scratch, seconds
        self.deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0, self.deadline - time.monotonic())

    def run(
        self, tool: str, words: Sequence[str], variables: Mapping[str, str | None] | None = None
    ) -> tuple[bool, str]:
        """Whether it succeeded, and what it printed."""
        log = self.scratch / "output"

        def printed() -> str:
            return log.read_text(encoding="utf-8", errors="replace")

        def is_greedy() -> bool:
            sizes = _DOWNLOAD.findall(printed())
            return sum(float(size) * _UNITS[unit] for size, unit in sizes) > MOST_BYTES

        merged = {**_PLAIN, **(variables or {})}
        command = [shutil.which(words[0]) or words[0], *words[1:]]
        try:
            ending = run_watched(command, merged, log, self.left, is_greedy)
        except OSError as error:
            raise Unproved(f"{tool} could not be started: {error.strerror}") from error
        if is_greedy():
            raise Unproved(
                f"the index gives {tool} no metadata short of whole wheels, and those are over "
                f"{MOST_BYTES // 10**6} MB"
            )
        if ending.code is None:
            raise Unproved(f"{tool} had no answer after {self.seconds:g} seconds")
        return ending.code == 0, printed()

    def output(
        self, tool: str, words: Sequence[str], variables: Mapping[str, str | None] | None = None
    ) -> str:
        succeeded, printed = self.run(tool, words, variables)
        if not succeeded:
            raise Unproved(f"{tool} says: {quoted(printed)}")
        return printed


def pip_command(python: Interpreter) -> list[str]:
    """The words that start that interpreter's pip."""
    return [python.executable, str(Path(__file__).with_name("lean_pip.py"))]


def read_toml(path: Path) -> dict[str, Any]:
    """Empty where there is no such file."""
    try:
        return parse_toml(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise Unproved(f"{path.name} could not be read") from error


def quoted(printed: str, urls: Iterable[str] = ()) -> str:
    """An installer's complaint, from where it begins. Redacted first: a cut could split a URL."""
    text = redacted(printed, urls)
    start = re.search(r"(?m)^\s*(ERROR:|error:|\u00d7|Because|All attempts)", text)
    text = text[start.start() :] if start else "\n".join(text.strip().splitlines()[-3:])
    text = re.sub(r"\(from versions: [^)]*\)|ERROR:|^\s*error:|[\u00d7\u2500-\u25ff]", "", text)
    text = " ".join(text.split()).rstrip(".")
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."


def redacted(text: str, urls: Iterable[str] = ()) -> str:
    """A URL keeps its host alone, since a token can stand in its path or its query too."""
    text = _URL.sub(r"\1\3", text)
    text = re.sub(r"(url|URL):? /\S*", r"\1", text)  # urllib3 quotes the path by itself
    secrets = {value for name, value in os.environ.items() if _SECRET.search(name)}
    # A parser that chokes on a password quotes a piece of it.
    for login in _LOGIN.findall(" ".join([*urls, *os.environ.values()])):
        secrets.update(
            login.split(":"), re.split(r"%[0-9A-Fa-f]{2}|\W", login), map(unquote, login.split(":"))
        )
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
    return text
