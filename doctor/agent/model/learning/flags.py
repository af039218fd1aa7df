"""Gives a script's parser the flags that it cannot do without."""

from __future__ import annotations

import argparse
import re
from typing import Any, Callable

from ...protocol.rehearsal import Script
from .confinement import Patches

_CONFIG = re.compile(r"(\w+_)?(c|cfg|conf|config|opt|hparams|yaml)(_?(file|path))?$")


def supply(
    patches: Patches, script: Script, source: str, made_up: Callable[[str], Any]
) -> list[Any]:
    """The list receives each namespace as it is parsed."""
    parsed: list[Any] = []

    def parse(original: Any, parser: Any, *args: Any, **kwargs: Any) -> Any:
        for group in parser._mutually_exclusive_groups:
            group.required = False
        for action in parser._actions:
            if action.nargs not in (0, "*", argparse.REMAINDER) and action.default in (None, ""):
                value = _value_for(action, script, source)
                if value is None and action.required:
                    value = made_up(f"it requires {(action.option_strings or [action.dest])[-1]}")
                if value is not None:
                    action.default = [value] if action.nargs == "+" else value
            action.required = False
        result = original(parser, *args, **kwargs)
        parsed.append(result[0])
        return result

    patches.around(argparse.ArgumentParser, "parse_known_args", parse)
    return parsed


def _value_for(action: Any, script: Script, source: str) -> Any:
    names_config = bool(_CONFIG.match(action.dest))
    if not (action.required or names_config):
        return None
    words = [part for word in script.documented for part in word.split("=", 1)]
    for word, following in zip(words, words[1:]):
        if word in action.option_strings:
            return following
    if not action.required:
        return None
    if action.choices:
        return "train" if "train" in action.choices else next(iter(action.choices))
    if names_config:
        return script.config
    tested = re.search(rf"""\.{re.escape(action.dest)}\s*(?:==|in)\s*[\[(]?['"](.+?)['"]""", source)
    return tested[1] if tested else None
