"""The environment that a requirements file or a lock file would give, on the examined machine."""

from dataclasses import replace
from pathlib import Path

from ....base.errors import UsageError
from ....base.text_file import read_text, unwrapped
from ....facts import Environment, Platform
from ...machine.inferred_build import build_from_packages, markers_of, with_declared
from .conda_file import read_conda_file
from .pip_file import read_pip_file
from .resolve import resolve
from .toml_files import read_toml_file
from .wanted import Wanted


def with_requirements(
    machine: Environment, name: str, platform: Platform | None = None
) -> Environment:
    """The machine, with the packages that an installer would choose from this file.

    `platform` is that of a virtual target, where it is not the machine's.
    """
    platform = platform or machine.platform
    wanted = Wanted(machine.interpreter.version, platform)
    text, suffix = unwrapped(read_text("--requirements", name)), Path(name).suffix.lower()
    try:
        if suffix == ".toml" or "[[package]]" in text:
            read_toml_file(text, wanted)
        elif suffix in (".yml", ".yaml"):
            read_conda_file(text, Path(name), wanted)
        else:
            read_pip_file(text, Path(name), wanted)
        chosen, assumptions = resolve(wanted)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--requirements: cannot read '{name}': {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        problem = f"--requirements: '{name}' is not laid out as such files are: {error}"
        raise UsageError(problem) from error
    if not wanted.requirements:
        raise UsageError(f"--requirements: '{name}' names no package.")
    packages = with_declared(wanted.as_package(*choice) for choice in chosen.items())
    build = build_from_packages(packages, platform)
    interpreter = replace(
        machine.interpreter,
        version=wanted.python,
        markers=markers_of(platform, wanted.python),
        installer=wanted.installer or machine.interpreter.installer,
    )
    return replace(
        machine,
        interpreter=interpreter,
        packages=packages,
        torch=build and replace(build, catalogued=True),
        probe=None,
        imports=(),
        origin="planned",
        source=name,
        lists_all_packages=False,
        assumptions=(*wanted.remarks, *assumptions),
    )
