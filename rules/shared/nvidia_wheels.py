"""NVIDIA's libraries as torch would load them: mixed, older than it needs, or shadowed."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from torchdoctor.advice.commands import install_fix, replace_fix
from torchdoctor.facts import Environment, Finding, Fix, Package, Target
from torchdoctor.facts.lines import grouped
from torchdoctor.knowledge.nvidia_wheels import SHARING_FILES, library_of, pinned_by_torch
from torchdoctor.knowledge.pins import bound_of

ID = "cuda-library-mismatch"
_LOADED_LATE = ("cudnn",)  # the others are linked when torch is imported
_Fault = tuple[list[str], str, Fix, list[str]]  # its libraries, message, fix and packages


def nvidia_findings(environment: Environment, target: Target) -> Iterator[Finding]:
    """None is an error, until torch fails to import or to run a kernel."""
    wheels = [package for name, package in environment.packages.items() if library_of(name)]
    pins = pinned_by_torch(environment)
    faults = (
        *_mixed(wheels, pins, environment),
        *_unmet(pins, environment),
        *_shadowed(wheels, environment),
    )
    for libraries, message, fix, packages in faults:
        # A library that torch has loaded without complaint is no more than a note.
        late = target.kind == "cuda" and any(library in _LOADED_LATE for library in libraries)
        files = (name.replace("cuda-runtime", "cudart").removeprefix("cuda-") for name in libraries)
        yield Finding(
            ID,
            "note" if environment.imports_cleanly("torch") and not late else "warning",
            "derived",
            message,
            evidence={"libraries": libraries},
            fixes=(fix,),
            packages=("torch", *packages),
            import_error="|".join(files),
        )


def _mixed(
    wheels: list[Package], pins: dict[str, Requirement], environment: Environment
) -> Iterator[_Fault]:
    build = environment.torch
    suffix = f"-cu{build.cuda.split('.')[0]}" if build and build.cuda else None
    own, foreign = [], []
    for group in grouped(wheels, lambda package: library_of(package.name)):
        library = library_of(group[0].name) or ""
        name = pins[library].name if library in pins else f"nvidia-{library}{suffix}"
        kept = next((package for package in group if package.name == name), None)
        # Different major versions have different file names.
        clashing = [
            p.name
            for p in group
            if kept and p is not kept and p.version.major == kept.version.major
        ]
        if kept and clashing and library in SHARING_FILES:
            own.append(kept.name)
            foreign += clashing
    if foreign:
        message = (
            f"{', '.join(foreign)} and torch's own {', '.join(own)} write the same files, so torch "
            "loads whichever was installed last."
        )
        fix = replace_fix(
            "Remove the other CUDA's, and restore torch's", environment, foreign, reinstall=own
        )
        yield [library_of(name) or "" for name in own], message, fix, foreign


def _unmet(pins: dict[str, Requirement], environment: Environment) -> Iterator[_Fault]:
    unmet = {}
    for library, pin in pins.items():
        package = environment.packages.get(pin.name)
        bounds = [bound_of(clause) for clause in pin.specifier if clause.operator != "<"]
        # A newer one of the same major version serves as well.
        newer = package and all(
            package.version.major == b.major and package.version >= b for b in bounds
        )
        if (package or environment.lists_all_packages) and not newer:
            unmet[library] = f"{pin.name}{pin.specifier}", package.version if package else "none"
    if unmet:
        listed = ", ".join(f"{line} (found {version})" for line, version in unmet.values())
        lines = [line for line, _ in unmet.values()]
        fix = install_fix("Install the libraries that torch is built with", environment, lines)
        yield list(unmet), f"torch needs {listed}.", fix, [pins[name].name for name in unmet]


def _shadowed(wheels: list[Package], environment: Environment) -> Iterator[_Fault]:
    older = {}
    for package in wheels:
        own = library_of(package.name), package.version.major
        first = next((f for f in environment.libraries if (f.name, f.version.major) == own), None)
        # A name with the major version alone says nothing, and is the wheel's own as a rule.
        if first and first.version.release[1:] and first.version.minor < package.version.minor:
            older[package] = first
    if older:
        folders = {found.folder for found in older.values()}
        listed = ", ".join(
            f"{found.name} {found.version} in {found.folder} (torch has {p.version})"
            for p, found in older.items()
        )
        path = environment.variables.get("LD_LIBRARY_PATH", "").split(":")
        rest = [folder for folder in path if folder and folder not in folders]
        title = f"Take {', '.join(sorted(folders))} off LD_LIBRARY_PATH. torch brings its own CUDA"
        # A snapshot leaves private folders out, so the value cannot be written from one.
        value = ":".join(rest)
        fix = (
            Fix("advice", title)
            if "<" in value
            else Fix("env", title, env={"LD_LIBRARY_PATH": value})
        )
        message = f"LD_LIBRARY_PATH puts an older library before torch's: {listed}."
        yield [found.name for found in older.values()], message, fix, []
