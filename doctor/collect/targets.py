"""Resolves --device, --torch and --macos against the examined machine."""

import re
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

from ..base.errors import UsageError, did_you_mean
from ..facts import Capacity, DeviceKind, Environment, Gpu, Target, TorchBuild, minor_of
from ..knowledge import builds, gpus
from ..knowledge.memory import shown_size

_LINUX = "linux-x86_64"
_MOST_GPUS = 64


@dataclass(frozen=True)
class Device:
    """A --device flag, before it meets a machine."""

    name: str
    kind: DeviceKind
    index: int = 0
    gpus: tuple[Gpu, ...] = ()  # of a named, virtual machine
    capacity: Capacity | None = None


def parse_device(text: str) -> Device:
    name = text.strip().lower()
    if name == "cpu":
        return Device(name, "cpu")
    if name in ("mps", "mps:0"):
        return Device("mps", "mps")
    if match := re.fullmatch(r"cuda|(?:cuda:)?(\d{1,2})", name):
        return Device(name, "cuda", int(match[1] or 0))
    counted = re.fullmatch(r"(\d{1,4})\s*x\s*(.+)", name)
    count, model = (int(counted[1]), counted[2]) if counted else (1, name)
    arch = re.fullmatch(r"sm_?([3-9]|1\d)(\d)", model)
    gpu = Gpu(model, (int(arch[1]), int(arch[2]))) if arch else gpus.find_gpu(model)
    if gpu is None:
        hint = did_you_mean(model, ["cpu", "cuda", "mps", *gpus.aliases()])
        raise UsageError(
            f"--device: unknown device '{text}'.{hint} "
            "Use cpu, mps, cuda, a GPU such as a100, or an arch such as sm_80."
        )
    if not 1 <= count <= _MOST_GPUS:
        raise UsageError(f"--device: '{text}' must count from 1 to {_MOST_GPUS} GPUs.")
    return Device(name, "cuda", gpus=(gpu,) * count, capacity=gpus.capacity_of(model))


def parse_version(flag: str, text: str | None, example: str) -> Version | None:
    try:
        return None if text is None else Version(text)
    except InvalidVersion:
        raise UsageError(f"{flag}: '{text}' is not a version such as {example}.") from None


def parse_memory(text: str | None) -> int | None:
    """Vendors write GB for what are GiB, so both count in powers of two."""
    if text is None:
        return None
    size = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([mgt])(?:i?b)?", text.strip().lower())
    if not size or not float(size[1]):
        raise UsageError(f"--memory: '{text}' is not a size such as 16GB.")
    return int(float(size[1]) * 1024 ** "bkmgt".index(size[2]))


def best_device(environment: Environment) -> Device:
    platform = environment.platform
    hip = bool(environment.torch and environment.torch.hip)
    # Most AMD GPUs are a processor's own graphics, which nobody means to train on.
    if any(hip or not gpu.gfx for gpu in environment.gpus):
        return Device("cuda", "cuda")
    if platform.is_mac and (platform.machine == "arm64" or platform.rosetta):
        return Device("mps", "mps")
    return Device("cpu", "cpu")


def resolve_target(
    device: Device,
    environment: Environment,
    torch: Version | None = None,
    macos: Version | None = None,
    local: bool = False,
    memory: int | None = None,
) -> Target:
    target = _resolve(device, environment, torch, macos, local)
    if memory is None:
        return replace(target, capacity=_known_capacity(device, target, environment))
    return replace(
        target,
        capacity=Capacity(memory, stated=True),
        gpus=tuple(replace(gpu, memory_bytes=memory) for gpu in target.gpus),
        assumptions=(*target.assumptions, f"{shown_size(memory)} of memory, as --memory says."),
    )


def _known_capacity(device: Device, target: Target, environment: Environment) -> Capacity | None:
    if target.virtual:
        return device.capacity
    if environment.origin != "recorded":
        if target.kind != "mps" or not environment.platform.is_mac:
            return None
        import psutil  # a static check has no other use for it

        return Capacity(psutil.virtual_memory().total)
    # A pasted text gives a GPU's name alone, and its size then comes from the table.
    listed = gpus.capacity_of(target.gpu.name) if target.gpu else None
    alike = listed and all(gpu.memory_bytes == listed.size for gpu in target.gpus)
    return listed if alike else None


def _resolve(
    device: Device,
    environment: Environment,
    torch: Version | None,
    macos: Version | None,
    local: bool,
) -> Target:
    named = bool(device.gpus)
    virtual = not local and (named or (device.kind == "mps" and not environment.platform.is_mac))
    build = environment.torch if torch is None else _requested_build(torch, environment, named)
    target = Target(device.name, device.kind, virtual, build, device.gpus, device.index)
    if not virtual:
        target = _on_this_machine(target, environment)
        # A real step would speak for the installed torch alone.
        return target if build is environment.torch else replace(target, present=False)
    if device.kind == "mps":
        assumed = f"macOS {macos}" if macos else "the newest macOS (see --macos)"
        return replace(target, macos=macos, assumptions=(f"An Apple-silicon Mac with {assumed}.",))
    if build is None or build.cuda or (torch is not None and torch.local):
        return target
    default = builds.cuda_build(build.release, _LINUX)
    if default is None:
        default = replace(build, installed=False, verified=False)
    return replace(target, torch=default)


def _on_this_machine(target: Target, environment: Environment) -> Target:
    probe = environment.probe
    usable = bool(probe and not probe.failure)
    if target.kind == "cpu":
        return replace(target, present=usable)
    if target.kind == "mps":
        present = bool(probe and probe.mps_available)
        return replace(target, macos=environment.platform.macos, present=present)
    if not target.gpus:
        present = bool(probe and target.index < probe.cuda_devices)
        return replace(target, gpus=environment.gpus, present=present)
    # A named GPU under --local: it must be among this machine's own.
    alike = [i for i, gpu in enumerate(environment.gpus) if _same_model(gpu, target.gpus[0])]
    if len(alike) < len(target.gpus):
        return replace(target, gpus=())
    present = bool(probe and probe.cuda_devices)
    return replace(target, gpus=environment.gpus, index=alike[0], present=present)


def _same_model(real: Gpu, wanted: Gpu) -> bool:
    if wanted.name.startswith("sm"):
        return real.capability == wanted.capability
    return gpus.alias_of(real.name) == gpus.alias_of(wanted.name)


def _requested_build(torch: Version, environment: Environment, named_gpu: bool) -> TorchBuild:
    installed = environment.torch
    if installed and installed.version in (str(torch), f"{torch}+cpu"):
        return installed
    release = _known_release(torch, installed)
    platform = environment.platform.wheel_key
    if named_gpu and (environment.platform.is_mac or not torch.local):
        platform = _LINUX
    if torch.local and not re.fullmatch(r"cpu|cu\d{2,3}", torch.local):
        raise UsageError(f"--torch: '+{torch.local}' is neither +cpu nor a CUDA build like +cu124.")
    own_ops = installed.mps_ops if installed and installed.minor == minor_of(release) else None
    plain = TorchBuild(
        f"{release}+cpu" if torch.local else str(release),
        mps=environment.platform.is_mac and release >= Version("1.12"),
        installed=False,
    )
    build = None if torch.local == "cpu" else builds.cuda_build(release, platform, torch.local)
    if build and not torch.local:
        build = replace(build, version=str(release))
    return replace(build or plain, mps_ops=own_ops)


def _known_release(torch: Version, installed: TorchBuild | None) -> Version:
    release, known = Version(torch.base_version), builds.releases()
    same_minor = [other for other in known if minor_of(other) == minor_of(release)]
    if same_minor and len(release.release) < 3:
        return same_minor[-1]
    if release in known or (installed and installed.minor == minor_of(release)):
        return release
    if same_minor and release > known[-1]:
        return release  # a patch newer than the tables: ops and arches do not change in one
    hint = did_you_mean(str(release), map(str, same_minor))
    raise UsageError(
        f"--torch: no release {release} is known; the tables run from {known[0]} to {known[-1]}."
        f"{hint or ' To judge a newer one, install it and pass --python.'}"
    )
