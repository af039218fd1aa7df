"""What is installed as far as a target is concerned, and what the model uses of it."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from torchdoctor.facts import Environment, Finding, Target, Trace


def judged_versions(environment: Environment, target: Target) -> dict[str, Version]:
    """With Python's, and the target's torch in place of the installed one."""
    versions = {name: package.version for name, package in environment.packages.items()}
    if environment.interpreter.version:
        versions["python"] = environment.interpreter.version
    if target.torch:
        versions["torch"] = target.torch.release
    return versions


def is_another_torch(environment: Environment, target: Target) -> bool:
    """Whether the judged release is not the installed one."""
    installed = environment.torch
    return bool(target.torch and (installed is None or installed.release != target.torch.release))


def _is_unused(name: str, environment: Environment, trace: Trace | None) -> bool:
    package = environment.packages.get(name)
    if package is None or trace is None or trace.imported is None:
        return False
    return set(package.modules or [name.replace("-", "_")]).isdisjoint(trace.imported)


def is_beside_the_point(
    packages: Sequence[str], environment: Environment, target: Target, trace: Trace | None
) -> bool:
    """A package that is never imported, against a torch that is not installed."""
    imagined = "torch" in packages and is_another_torch(environment, target)
    return imagined and _is_unused(packages[0], environment, trace)


def unless_unused(
    finding: Finding, environment: Environment, trace: Trace | None, *names: str
) -> Finding:
    """A note, where the rehearsal imported none of these packages."""
    if not all(_is_unused(name, environment, trace) for name in names):
        return finding
    return replace(finding, severity="note").adding(f"The rehearsal never imported {names[0]}.")
