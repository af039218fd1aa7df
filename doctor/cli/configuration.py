"""Reads and checks [tool.torchdoctor], from the nearest pyproject.toml that has it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base.errors import UsageError, did_you_mean
from ..facts.finding import SEVERITIES
from .flags import FLAGS, Flag

MODEL_KEYS = ("model", "init", "input")
_BY_NAME = {flag.name: flag for flag in FLAGS if flag.name not in ("no-config", "write-baseline")}
_PATHS = ("env", "requirements", "output", "baseline", "allow-write", "exclude")
_KINDS = {
    "text": "a string",
    "list": "a list of strings",
    "whole": "an integer",
    "number": "a number",
}


def read_configuration() -> dict[str, Any]:
    """By the keys of the flags, with paths as from the working directory."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        file = folder / "pyproject.toml"
        if file.is_file() and (table := _table_in(file)) is not None:
            try:
                return _checked(table, os.path.relpath(folder))
            except UsageError as error:
                raise UsageError(f"{os.path.relpath(file)}, [tool.torchdoctor]: {error}") from None
        if (folder / ".git").exists():
            break
    return {}


def _table_in(file: Path) -> Any:
    from ..base.text_file import parse_toml, read_text

    text = read_text("configuration", os.path.relpath(file))
    # Another tool's slip in the same file is not ours to stop at.
    if not re.search(r"""tool["'\s]*\.["'\s]*torchdoctor|(?m:^\s*torchdoctor\s*[.=])""", text):
        return None
    try:
        tools = parse_toml(text).get("tool")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{os.path.relpath(file)} is not valid TOML: {error}") from error
    return tools.get("torchdoctor") if isinstance(tools, dict) else None


def _checked(table: Any, root: str, known: tuple[str, ...] = ()) -> dict[str, Any]:
    known = known or (*_BY_NAME, "severity", "models")
    if not isinstance(table, dict):
        raise UsageError(f"expected a table, and found {table!r}.")
    settings: dict[str, Any] = {}
    for name, value in table.items():
        if name not in known:
            raise UsageError(f"unknown key '{name}'.{did_you_mean(name, known, always=True)}")
        if name == "severity":
            settings[name] = _severities(value)
        elif name == "models":
            settings[name] = _models(value, root)
        else:
            flag = _BY_NAME[name]
            value = _value(flag, value)
            many = isinstance(value, list)
            settings[flag.key] = (
                [_rooted(name, v, root) for v in value] if many else _rooted(name, value, root)
            )
    return settings


def _value(flag: Flag, value: Any) -> Any:
    if flag.kind == "list" and isinstance(value, str):
        value = [value]
    fits = {
        "text": isinstance(value, str),
        "list": isinstance(value, list) and all(isinstance(item, str) for item in value),
        "whole": type(value) is int,
        "number": type(value) in (int, float),
    }
    if not (fits[flag.kind] if flag.value else isinstance(value, bool)):
        kind = _KINDS[flag.kind] if flag.value else "true or false"
        raise UsageError(f"{flag.name} must be {kind}, and is {value!r}.")
    if flag.choices and value not in flag.choices:
        raise UsageError(f"{flag.name} must be one of {', '.join(flag.choices)}, and is {value!r}.")
    return value


def _severities(table: Any) -> Mapping[str, str]:
    if not isinstance(table, dict) or any(value not in SEVERITIES for value in table.values()):
        raise UsageError(f"severity must give each rule one of {', '.join(SEVERITIES)}.")
    return table


def _models(entries: Any, root: str) -> list[dict[str, Any]]:
    if not isinstance(entries, list):
        raise UsageError("models must be a list. Write [[tool.torchdoctor.models]] above each.")
    models = [
        _checked({"model": e} if isinstance(e, str) else e, root, MODEL_KEYS) for e in entries
    ]
    if not all("model" in model for model in models):
        raise UsageError("each of models needs the key 'model'.")
    return models


def _rooted(name: str, value: Any, root: str) -> Any:
    if root == "." or not isinstance(value, str):
        return value
    if name in ("init", "also"):
        prefix = re.match(r"([\w.]+=)?@" if name == "init" else r"\w+=", value)
        return prefix[0] + os.path.join(root, value[prefix.end() :]) if prefix else value
    # These two can also be a module's name, or a command's.
    is_file = name in ("model", "python") and re.search(r"[/\\]|\.py\b|^\.", value)
    return os.path.join(root, value) if name in _PATHS or is_file else value
