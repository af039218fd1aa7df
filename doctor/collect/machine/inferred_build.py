"""Works out a torch build, and what packages declare, where their files cannot be read."""

from collections.abc import Iterable
from dataclasses import replace

from packaging.version import Version

from ...facts import Package, Platform, TorchBuild
from ...knowledge import builds
from ...knowledge import packages as index
from ...knowledge.builds import Variant
from .binaries import with_tags

CONDA_CUDA = ("pytorch-cuda", "cudatoolkit", "cuda-version")


def with_catalogue_arches(
    build: TorchBuild, platform: Platform, package: Package | None
) -> TorchBuild:
    """conda's and vendors' builds have lists of their own, and a nightly's may have changed."""
    nightly = ".dev" in build.version and build.version.endswith(f"+{build.variant}")
    if (
        build.arches
        or not (build.is_official or nightly)
        or (package and package.installer == "conda")
    ):
        return build
    listed = builds.variant(build.release, platform.wheel_key, build.variant)
    if listed is None or listed.arches is None:
        return build
    return replace(
        build, arches=listed.arches, catalogued=True, verified=listed.verified and not nightly
    )


def build_from_packages(packages: dict[str, Package], platform: Platform) -> TorchBuild | None:
    package = packages.get("torch")
    if package is None:
        return None
    version, key = package.version, platform.wheel_key
    bare = TorchBuild(str(version), mps=platform.is_mac and version >= builds.FIRST_WITH_MPS)
    if platform.is_mac:
        return bare
    if package.installer == "conda":
        toolkits = [packages[name].version for name in CONDA_CUDA if name in packages]
        cuda = package.cuda
        if cuda is None and (toolkits or "cpuonly" in packages):
            cuda = tuple(f"{toolkit.major}.{toolkit.minor}" for toolkit in toolkits)
        return replace(bare, cuda=cuda[0] if cuda else None, verified=cuda is not None)
    if version.local:
        named = version.local == "cpu" or version.local.startswith(("cu", "rocm"))
        variant = Variant(version.local, None, False, True) if named else None
    else:
        variant = builds.variant(Version(version.base_version), key) if platform.system else None
    if variant is None:
        return replace(bare, verified=False)
    kind = builds.build_of(version, variant, key)
    return with_catalogue_arches(replace(bare, cuda=kind.cuda, hip=kind.hip), platform, package)


def with_declared(packages: Iterable[Package]) -> dict[str, Package]:
    known = {}
    for package in packages:
        release = index.release_of(package.name, package.version)
        known[package.name] = with_tags(
            replace(package, requires=release.requires if release else ())
        )
    return known


def markers_of(platform: Platform, python: Version | None) -> dict[str, str]:
    markers = {"implementation_name": "cpython", "platform_python_implementation": "CPython"}
    if python:
        short = f"{python.major}.{python.minor}"
        markers |= {"python_version": short, "python_full_version": f"{short}.{python.micro}"}
    if platform.system:
        windows = platform.system == "Windows"
        markers |= {
            "platform_system": platform.system,
            "sys_platform": "win32" if windows else platform.system.lower(),
            "os_name": "nt" if windows else "posix",
            "platform_machine": "AMD64" if windows else platform.machine or "x86_64",
        }
    return markers
