"""CUDA outside the Python environment: the toolkit, and libraries on LD_LIBRARY_PATH."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from ...base.text_file import text_or_empty
from ...facts import SharedLibrary

_LIBRARY = re.compile(r"lib(nvJitLink|cudnn|cublas|cusparse|nccl)\.so\.\d+")


def toolkit_version() -> str | None:
    """From the header of the first toolkit that a variable, nvcc or the usual folder gives."""
    nvcc = shutil.which("nvcc")
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    for home in filter(None, [*homes, nvcc and Path(nvcc).resolve().parents[1], "/usr/local/cuda"]):
        header = text_or_empty(Path(home, "include/cuda.h"))
        if found := re.search(r"\n#define CUDA_VERSION\s+(\d+)", "\n" + header):
            return f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}"
    return None


def libraries_on(path: str) -> Iterator[SharedLibrary]:
    """In the loader's order. The full version is in the name of the file that a link leads to."""
    for folder in filter(None, dict.fromkeys(path.split(":"))):
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        for link in filter(None, map(_LIBRARY.fullmatch, names)):
            real = os.path.realpath(os.path.join(folder, link[0]))
            if version := re.search(r"\.so\.(\d+(\.\d+)*)$", real):
                yield SharedLibrary(link[1].lower(), Version(version[1]), folder)
