"""Reads the command line. argparse starts far faster than typer, which a hook feels."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from ..base.errors import UsageError, did_you_mean
from ..base.version import __version__
from .flags import COMMANDS, FLAGS, Flag

_ABOUT = "A preflight doctor for PyTorch: finds what will fail on a device, even one you lack."
_POSITIONALS: dict[str, dict[str, Any]] = {
    "check": dict(dest="paths", metavar="PATH", nargs="*", help="Files or folders to scan."),
    "run": dict(
        dest="words", metavar="-- COMMAND", nargs=argparse.REMAINDER, help="And its arguments."
    ),
    "explain": dict(dest="log", metavar="LOG", nargs="?", help="A file, or - for stdin."),
    "rules": dict(dest="rule", metavar="ID", nargs="?", help="A rule to explain."),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """A flag that was not given is None, so that the configuration can fill it."""
    if not words or words[0] not in COMMANDS:
        _answer_without_command(words)
    command = words[0]
    parser = _Parser(f"torchdoctor {command}", description=COMMANDS[command], allow_abbrev=False)
    if command == "run":  # argparse would show its words as three dots
        parser.usage = "%(prog)s [FLAG...] -- COMMAND [ARG...]"
    parser.set_defaults(command=command, **{flag.key: None for flag in FLAGS})
    flags = [flag for flag in FLAGS if command in flag.commands]
    for flag in flags:
        parser.add_argument(f"--{flag.name}", **_options(flag))
    if command in _POSITIONALS:
        parser.add_argument(**_POSITIONALS[command])
    arguments, left = parser.parse_known_args(words[1:])
    # argparse takes one run of positionals, and paths can stand on both sides of a flag.
    end = left.index("--") if "--" in left else len(left)
    if unknown := next((word for word in left[:end] if word.startswith("-")), None):
        hint = did_you_mean(unknown.partition("=")[0], (f"--{flag.name}" for flag in flags))
        raise UsageError(f"{command} has no flag {unknown}.{hint}")
    if left and command != "check":
        raise UsageError(f"{command} takes no further argument, and got '{left[0]}'.")
    if left:
        arguments.paths += left[:end] + left[end + 1 :]
    return arguments


def _options(flag: Flag) -> dict[str, Any]:
    if not flag.value:
        return dict(action="store_true", default=None, help=flag.help)
    return dict(
        action="append" if flag.kind == "list" else "store",
        type={"whole": int, "number": float}.get(flag.kind, str),
        choices=flag.choices or None,
        metavar="|".join(flag.choices) or flag.value,
        help=flag.help,
    )


def _answer_without_command(words: Sequence[str]) -> NoReturn:
    if words and not words[0].startswith("-"):
        raise UsageError(f"No command is named '{words[0]}'.{did_you_mean(words[0], COMMANDS)}")
    parser = _Parser(
        "torchdoctor",
        usage="torchdoctor COMMAND [--help] ...",
        description=_ABOUT,
        epilog="commands:\n" + "\n".join(f"  {name:<10}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"torchdoctor {__version__}")
    parser.parse_known_args(words)
    raise UsageError("Name a command, as in: torchdoctor check --device mps. See --help.")
