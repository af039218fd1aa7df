"""Install commands, for the user's installer, interpreter and shell."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..facts import Change, Environment, Fix, Interpreter, Shell
from ..knowledge.companions import COMPANIONS

PYTORCH_INDEX = "https://download.pytorch.org/whl/"
_FAMILY = ("torch", *COMPANIONS)
_BUILT_AGAINST_TORCH = ("flash-attn",)  # its setup.py imports the installed torch
_Words = list[str]


@dataclass(frozen=True)
class Order:
    install: Sequence[str] = ()
    reinstall: Sequence[str] = ()
    remove: Sequence[str] = ()


def install_fix(
    title: str, environment: Environment, requirements: Sequence[str], *, elsewhere: bool = False
) -> Fix:
    """`elsewhere` is for a machine other than the examined one, which no plan covers."""
    parsed = list(map(Requirement, requirements))
    changes = tuple(Change(canonicalize_name(r.name), str(r.specifier)) for r in parsed)
    named = {change.package for change in changes}
    # Naming them makes the resolver move them along with torch.
    along = [
        n for n in COMPANIONS if "torch" in named and n in environment.packages and n not in named
    ]
    command = command_for(Order([*requirements, *along]), environment, elsewhere)
    return Fix("command", title, command, changes=() if elsewhere else changes)


def replace_fix(
    title: str,
    environment: Environment,
    remove: Sequence[str] = (),
    install: Sequence[str] = (),
    reinstall: Sequence[str] = (),
) -> Fix:
    """Removes and reinstalls packages of the examined machine, as well as installing them."""

    def changes() -> Iterator[Change]:
        yield from (Change(name, action="remove") for name in remove)
        for r in map(Requirement, install):
            yield Change(canonicalize_name(r.name), str(r.specifier))
        yield from (Change(name, action="reinstall") for name in reinstall)

    again = [f"{name}=={environment.packages[name].version}" for name in reinstall]
    command = command_for(Order(install, again, remove), environment)
    return Fix("command", title, command, changes=tuple(changes()))


def command_for(order: Order, environment: Environment, elsewhere: bool = False) -> str:
    """As one text for the shell."""
    shell = "posix" if elsewhere else environment.interpreter.shell
    # Windows PowerShell has no &&, and a pasted machine's shell is not known.
    return (" && " if shell == "posix" else "\n").join(
        _quoted(step, shell) for step in steps_for(order, environment, elsewhere)
    )


def steps_for(order: Order, environment: Environment, elsewhere: bool = False) -> list[_Words]:
    """The words of each command, in the order in which they must run."""
    python = Interpreter("python", None) if elsewhere else environment.interpreter
    steps: list[_Words] = []
    if not elsewhere:
        steps, order = _conda_part(order, environment)
    if python.installer == "ensurepip" and order != Order():
        steps.append([python.executable, "-m", "ensurepip"])
    is_locked = python.installer in ("uv-project", "poetry")
    steps += (_with_project_tool if is_locked else _with_pip)(order, python)
    return steps


def _with_pip(order: Order, python: Interpreter) -> Iterator[_Words]:
    uv = python.installer.startswith("uv")

    def pip(verb: str, requirements: Sequence[str], *options: str) -> _Words:
        where = ["--python", python.executable] if uv and python.executable != "python" else []
        start = ["uv", "pip", verb, *where] if uv else [python.executable, "-m", "pip", verb]
        if variant := _variant_in(requirements):
            options += ("--extra-index-url", PYTORCH_INDEX + variant)
            # Or uv takes every package that torch's index has from there alone.
            options += ("--index-strategy", "unsafe-best-match") if uv else ()
        return [*start, *requirements, *options]

    if order.remove:
        yield pip("uninstall", order.remove, *(() if uv else ("-y",)))
    if order.reinstall:  # without --no-deps, everything that it needs is upgraded too
        yield pip("install", order.reinstall, "--force-reinstall", "--no-deps")
    last = [line for line in order.install if _name(line) in _BUILT_AGAINST_TORCH]
    if first := [line for line in order.install if line not in last]:
        yield pip("install", first)
    if last:
        yield pip("install", last, "--no-build-isolation")


def _with_project_tool(order: Order, python: Interpreter) -> Iterator[_Words]:
    """These keep a lock file, and would undo what pip did."""
    poetry = python.installer == "poetry"
    for words in _with_pip(replace(order, install=()), replace(python, executable="python")):
        yield ["poetry", "run", *words] if poetry else words
    special = [line for line in order.install if _variant_in([line])]
    usual = [line for line in order.install if line not in special]
    if variant := _variant_in(special):
        name, url = f"pytorch-{variant}", PYTORCH_INDEX + variant
        if poetry:
            yield ["poetry", "source", "add", "--priority", "explicit", name, url]
            yield ["poetry", "add", "--source", name, *special]
        else:
            frozen = ["--frozen"] if usual else []
            yield ["uv", "add", *frozen, "--index", f"{name}={url}", *special]
    if usual:
        yield ["poetry" if poetry else "uv", "add", *usual]


def _conda_part(order: Order, environment: Environment) -> tuple[list[_Words], Order]:
    """conda changes what it installed. PyTorch's channel ended at 2.5, so a new torch is pip's."""
    prefix = environment.interpreter.conda_prefix
    own = {name for name, package in environment.packages.items() if package.installer == "conda"}
    leaving = own & set(_FAMILY) if "torch" in map(_name, order.install) else set()

    kept, where = own - leaving, ["-p", prefix] if prefix else []

    def conda(verb: str, lines: Sequence[str], names: set[str], *options: str) -> list[_Words]:
        specs = [re.sub(r"^torch(?![\w-])", "pytorch", s) for s in lines if _name(s) in names]
        return [["conda", verb, "-y", *where, *options, *specs]] if specs else []

    def rest(lines: Sequence[str]) -> tuple[str, ...]:
        return tuple(line for line in lines if _name(line) not in kept)

    steps = [
        *conda("remove", [*order.remove, *sorted(leaving)], own, "--force"),
        *conda("install", order.reinstall, kept, "--force-reinstall"),
        *conda("install", order.install, kept),
    ]
    return steps, Order(rest(order.install), rest(order.reinstall), rest(order.remove))


def _name(line: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", line)[0])


def _variant_in(requirements: Sequence[str]) -> str | None:
    suffixes = (
        re.search(r"\+(cpu|cu\d+|rocm[\d.]+)$", line)
        for line in requirements
        if _name(line) in _FAMILY
    )
    return next((suffix[1] for suffix in suffixes if suffix), None)


def _quoted(words: _Words, shell: Shell) -> str:
    if shell == "posix":
        return shlex.join(words)

    def quote(word: str) -> str:
        if re.fullmatch(r"[\w+=:/\\.-]+", word):
            return word
        if shell == "powershell":
            return "'" + word.replace("'", "''") + "'"
        return '"' + word.replace('"', "") + '"'  # PowerShell reads these too

    call = "& " if shell == "powershell" and quote(words[0]) != words[0] else ""
    return call + " ".join(map(quote, words))
