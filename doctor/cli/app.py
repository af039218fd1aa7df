"""The typer application, made of the options."""

import re
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from itertools import pairwise
from typing import Any

import typer

from ..base.errors import UsageError
from ..base.version import __version__
from .calls import COMMANDS
from .configuration import with_configuration
from .options import OPTIONS, Option, Settings


def parse(words: Sequence[str]) -> Settings:
    """From the command line and the configuration. Help, version and completion exit here."""
    named = words[0] if words and words[0] in COMMANDS else None
    app = typer.Typer(add_completion=not named, pretty_exceptions_enable=False)
    shared: dict[str, Any] = {"help_option_names": ["-h", "--help"]}
    for name in [named] if named else COMMANDS:  # start-up pays for each that is built
        # After the first word of run's command, every flag is that command's.
        parsing = {**shared, "allow_interspersed_args": name != "run"}
        app.command(name, context_settings=parsing)(_command(name, words))
    if not named:
        app.callback(invoke_without_command=True, context_settings=shared)(_root)
    program = f"torchdoctor {named}" if named else "torchdoctor"
    try:
        result = app(words[1:] if named else words, program, standalone_mode=False)
    except typer.TyperException as error:
        said = re.sub(r"(?<![.?])$", ".", error.format_message())
        raise UsageError(f"{said} See {program} --help.") from None
    if result is None:
        raise UsageError("Name a command, as in: torchdoctor check --device mps. See --help.")
    if not isinstance(result, Settings):
        raise SystemExit(result)
    return result


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"torchdoctor {__version__}")
        raise typer.Exit


def _root(
    _: bool = typer.Option(False, "--version", help="Show the version.", callback=_print_version),
) -> None:
    """A preflight doctor for PyTorch: finds what will fail on a device, even one you lack."""


def _command(name: str, words: Sequence[str]) -> Callable[..., Settings]:
    def settings(**values: Any) -> Settings:
        given = {key: value for key, value in values.items() if value is not None}
        # Where a value was forgotten, typer takes the next flag for it.
        for flag, word in pairwise(words[: len(words) - len(given.get("words", ()))]):
            value = given.get(flag[2:].replace("-", "_")) if flag.startswith("--") else None
            taken = value if isinstance(value, list) else [value]
            if word in taken and re.fullmatch(r"-[^\d\s.]\S*", word):
                raise UsageError(f"{flag} needs a value. If that is '{word}', write {flag}={word}.")
        return Settings(name, with_configuration(name, given))

    own = {key: o for key, o in OPTIONS.items() if name in o.commands and o.form != "key"}
    vars(settings)["__signature__"] = Signature([_parameter(*item) for item in own.items()])
    settings.__doc__ = COMMANDS[name].__doc__
    return settings


def _parameter(key: str, option: Option) -> Parameter:
    """None stands for what was not given, so that the configuration can fill it."""
    shown: dict[str, Any] = dict(
        metavar=option.value or "|".join(option.choices) or None,
        help=option.described,
        rich_help_panel=option.group,
        autocompletion=option.complete,
    )
    if option.form == "argument":
        default = typer.Argument(None, **shown)
    else:
        default = typer.Option(None, f"--{key.replace('_', '-')}", **shown)
    return Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=option.type)
