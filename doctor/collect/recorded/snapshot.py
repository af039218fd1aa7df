"""A machine as a file. Field names are part of the format: a rename needs a migration."""

import json
import re
from dataclasses import replace
from typing import Any

import msgspec
from packaging.version import Version

from ...base.errors import UsageError
from ...base.version import __version__
from ...facts import Environment, Site
from .anonymous import anonymous

FORMAT, FORMAT_VERSION = "torchdoctor-snapshot", 1


def write_snapshot(environment: Environment) -> str:
    """As JSON, with nothing that tells whose machine it is."""
    facts = msgspec.to_builtins(anonymous(environment), enc_hook=str, str_keys=True)
    if failure := (facts["probe"] or {}).get("failure"):
        failure["site"] = {"frames": []}  # as format 1 spells an empty one
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "tool": __version__}
    return json.dumps({**document, "environment": facts}, indent=1) + "\n"


def is_snapshot(text: str) -> bool:
    """Even a damaged one, which should be refused as that."""
    return f'"{FORMAT}"' in text


def read_snapshot(text: str, source: str) -> Environment:
    """It may be quoted, or stand among other text. `source` names it in errors."""
    unquoted = re.sub(r"(?m)^[> \t]+", "", text)  # as it comes out of a mail or an issue
    try:
        start = re.search(r'\{\s*"(format|format_version|tool|environment)"', unquoted)
        document = json.JSONDecoder().raw_decode(unquoted, start.start() if start else 0)[0]
        if document["format_version"] > FORMAT_VERSION:
            raise UsageError(f"--env: '{source}' is from a newer torchdoctor. Update this one.")
        for tried in document["environment"].get("imports", ()):
            tried.setdefault("ended", _ended(tried.get("error") or ""))
        environment = msgspec.convert(
            document["environment"], Environment, dec_hook=decode_fact, str_keys=True
        )
    except (
        msgspec.MsgspecError,
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise UsageError(f"--env: '{source}' is a damaged snapshot: {error}") from error
    # The file is someone else's text, and the interpreter's name goes into commands.
    interpreter = replace(environment.interpreter, executable="python", conda_prefix=None)
    return replace(environment, interpreter=interpreter, origin="recorded", source=source)


def _ended(error: str) -> str | None:
    """Snapshots from before `Import.ended` have it only in these words."""
    return "timeout" if "timed out after" in error else "crash" if "crashed with" in error else None


def decode_fact(kind: type, value: Any) -> Any:
    """msgspec's hook for an Environment. A site means nothing on another machine."""
    return Site() if kind is Site else Version(value)
