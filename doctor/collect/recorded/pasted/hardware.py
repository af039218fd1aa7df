"""Finds the platform, the GPUs and the driver in pasted text."""

import re
from collections.abc import Mapping

from packaging.version import Version

from ....facts import Gpu, Package, Platform
from ....knowledge.gpus import identify
from .paste import Paste

_NO_GPU = ("", "NA", "N/A", "No CUDA", "Could not collect", "None")
_GPU_LINE = re.compile(r"(?:GPU models and configuration: )?GPU (\d+): (.+?)(?: \(UUID.*)?")
_SMI_ROW = re.compile(r"\| (\d+) (.+?) (?:On|Off|WDDM|TCC) \|")
_MISREPORTED_MACOS = Version("10.16")  # what a Python built for an old macOS sees on 11 and later
_ONLY_ON = {
    "Windows": ("pywin32", "triton-windows", "vs2015-runtime", "pyreadline3"),
    "Darwin": ("appnope", "pyobjc-core"),
    "Linux": ("nvidia-nccl", "triton", "libgcc-ng", "ld-impl-linux"),
}


def platform_in(paste: Paste, packages: Mapping[str, Package]) -> Platform:
    """Where no line states it, a package that only one system has may tell."""
    text = " ".join(paste.field(key) or "" for key in ("os", "python platform", "platform"))
    arm = bool(re.search(r"arm64|aarch64", text))
    if re.search(r"mac ?os|darwin", text, re.IGNORECASE):
        stated = map(Version, re.findall(r"(?:macOS|Mac OSX?)[ -](\d+(?:\.\d+)*)", text))
        macos = next((version for version in stated if version != _MISREPORTED_MACOS), None)
        intel = "x86_64" in text
        rosetta = intel and (arm or any(re.match(r"Apple M\d", line) for line in paste.lines))
        return Platform("Darwin", "x86_64" if intel else "arm64", macos, rosetta)
    if "windows" in text.lower():
        return Platform("Windows", "x86_64")
    if re.search(r"[A-Za-z]", text.replace("Could not collect", "")):
        return Platform("Linux", "aarch64" if arm else "x86_64", wsl="microsoft" in text.lower())
    for system, names in _ONLY_ON.items():
        if any(name.startswith(names) for name in packages):
            return Platform(system, "arm64" if system == "Darwin" else "x86_64")
    return Platform("", "")


def gpus_in(paste: Paste) -> tuple[Gpu, ...]:
    """From collect_env's lines, nvidia-smi's table, or a library's own report."""
    rows = (_GPU_LINE.fullmatch(line) or _SMI_ROW.match(line) for line in paste.lines)
    by_index: dict[str, str] = {}
    for row in filter(None, rows):
        by_index.setdefault(row[1], row[2])
    stated = paste.field("gpu models and configuration", "gpu type", "accelerator") or ""
    names = list(by_index.values()) or [stated.partition(",")[0]]
    return tuple(identify(name) for name in names if name not in _NO_GPU and "Apple" not in name)


def driver_in(paste: Paste) -> Version | None:
    """collect_env's field outranks nvidia-smi's banner."""
    banners = (re.search(r"(?:Driver|KMD) Version: (\d+(?:\.\d+)+)", line) for line in paste.lines)
    stated = re.match(r"(\d+(?:\.\d+)+)", paste.field("nvidia driver version") or "")
    found = stated or next(filter(None, banners), None)
    return Version(found[1]) if found else None
