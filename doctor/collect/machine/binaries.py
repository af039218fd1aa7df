"""Reads what a compiled package was built for out of a local version: +cu124, +cu12torch2.4."""

import re
from dataclasses import replace

from ...facts import Package


def with_tags(package: Package, text: str = "") -> Package:
    """`text` is anything else that holds the full version, such as the wheel's URL."""
    tags = f"+{package.version.local or ''} {text}"
    torch = re.search(r"\+[\w.]*?torch(\d+\.\d+(\.\d+)?)", tags)
    pyg = re.search(r"\+pt([12])(\d+)", tags)  # PyTorch Geometric's extensions: +pt24cu121
    cuda = re.search(r"\+(?:pt\d+)?(?:cu(1\d|9)(\d?)|cpu)", tags)
    if cuda:
        package = replace(package, cuda=(".".join(filter(None, cuda.groups())),) if cuda[1] else ())
    built_for = torch[1] if torch else pyg and f"{pyg[1]}.{pyg[2]}"
    return replace(package, built_for_torch=built_for) if built_for else package
