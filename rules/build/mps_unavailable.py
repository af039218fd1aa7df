from collections.abc import Iterator

from packaging.version import Version

from torchdoctor.advice.commands import install_fix
from torchdoctor.advice.torch_builds import first_release_beyond, mps_release_fix
from torchdoctor.facts import Environment, Finding, Fix, Rule, Skipped, Target, TorchBuild
from torchdoctor.facts.rule import Weighing
from torchdoctor.knowledge import mps_limits, mps_ops
from torchdoctor.knowledge.builds import FIRST_WITH_MPS
from torchdoctor.rules.shared.findings import fault

ID = "mps-unavailable"
NATIVE_PYTHON = Fix(
    "advice",
    "Install an arm64 Python (python.org's, or an arm64 Miniforge), make a new environment with "
    "it, and install torch there",
)
NO_SANDBOX = Fix("advice", "Run outside the virtual machine or sandbox, or train on the CPU")


def _check(environment: Environment, target: Target) -> Iterator[Finding | Skipped]:
    build = target.torch
    if not target.virtual and not environment.platform.is_mac:
        advice = "Run on a Mac, or leave out --local to judge a virtual one"
        yield fault(ID, "MPS exists only on a Mac, and this machine is not one.", advice)
    elif build is None:
        yield Skipped(ID, "torch is not installed.")
    elif not target.present and (finding := _cause(environment, target, build)):
        yield finding
    elif target.virtual:
        yield Skipped(ID, "The examined machine is not a Mac.")
    elif environment.platform.rosetta:
        message = (
            "This Python is an Intel build under Rosetta. MPS may open, but no torch after 2.2.2 "
            "installs, and torch can misjudge the macOS version and refuse bfloat16."
        )
        yield Finding(ID, "warning", "observed", message, fixes=(NATIVE_PYTHON,))
    elif not target.present:
        yield Skipped(ID, "The device was not opened with this torch.")


def _cause(environment: Environment, target: Target, build: TorchBuild) -> Finding | None:
    probe, needed = environment.probe, mps_limits.minimum_macos(build.minor)
    said_no = probe and probe.mps_available is False and not probe.failure
    refused = said_no and build.installed and not target.virtual
    if build.release < FIRST_WITH_MPS:
        fix = mps_release_fix(environment, target, mps_ops.versions()[0], "has MPS")
        return fault(ID, f"torch {build.version} predates MPS.", fix)
    if target.macos and needed and target.macos < needed:
        return _old_macos(environment, target, build, needed)
    if target.virtual or (build.mps and not refused):
        return None
    if environment.platform.rosetta:
        return fault(
            ID, "MPS is unavailable: this Python is an Intel build under Rosetta.", NATIVE_PYTHON
        )
    if not build.mps:
        fix = install_fix("Install PyPI's Mac build", environment, ["torch"])
        return fault(ID, f"torch {build.version} is built without MPS.", fix)
    return fault(
        ID,
        "The build and macOS are both fit for MPS, but torch cannot use a Metal GPU, as happens "
        f"in a virtual machine or a sandbox. It says: {probe and probe.mps_problem}",
        NO_SANDBOX,
    )


def _old_macos(
    environment: Environment, target: Target, build: TorchBuild, needed: Version
) -> Finding:
    fixes = [Fix("advice", f"Update to macOS {needed} or newer")]
    too_new = first_release_beyond(target.macos)
    if too_new and too_new > mps_ops.versions()[0]:
        title = f"Use a torch that runs on macOS {target.macos}"
        fixes.append(
            install_fix(title, environment, [f"torch<{too_new}"], elsewhere=target.virtual)
        )
    message = f"MPS in torch {build.release} needs macOS {needed}, and this is {target.macos}."
    evidence = {"macos": str(target.macos), "needs": str(needed)}
    return Finding(ID, "error", "derived", message, evidence=evidence, fixes=tuple(fixes))


RULE = Rule(
    ID,
    "MPS cannot be used on this Mac.",
    why="torch gives one message for several causes, and some releases understate the macOS they "
    "need. This rule tells them apart: the build, Rosetta, an old macOS, or no Metal GPU.",
    before="python -m pip install torch==2.9.1   # on macOS 13",
    after="python -m pip install 'torch<2.9'",
    check=_check,
    # Elsewhere its finding says only that the machine is no Mac.
    weighing=Weighing(is_same=lambda _, case: case.environment.platform.is_mac),
    devices=("mps",),
    language="console",
)
