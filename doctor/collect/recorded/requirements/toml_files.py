"""pyproject.toml, uv.lock and poetry.lock."""

import re
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ....base.text_file import parse_toml
from ....knowledge import packages as index
from .wanted import Wanted

Table = dict[str, Any]


def read_toml_file(text: str, wanted: Wanted) -> None:
    """Adds a lock's pins, or a project's dependencies, to `wanted`."""
    document = parse_toml(text)
    if "package" in document:
        _read_lock(document, wanted)
    else:
        _read_project(document, wanted)


def _read_lock(lock: Table, wanted: Wanted) -> None:
    poetry = "requires-python" not in lock and "metadata" in lock
    wanted.installer, wanted.locked = "poetry" if poetry else "uv-project", True
    python = lock["metadata"].get("python-versions") if poetry else lock.get("requires-python")
    wanted.need_python(SpecifierSet(_from_poetry(python or "")))
    chosen: dict[str, str] = {}
    for package in lock["package"]:
        name, version = canonicalize_name(package["name"]), package.get("version")
        markers = package.get("resolution-markers") or package.get("markers") or []
        if isinstance(markers, dict):  # poetry's, by group
            markers = list(markers.values())
        forks = [markers] if isinstance(markers, str) else markers
        if not version or (forks and not any(wanted.meets(marker) for marker in forks)):
            continue
        if chosen.setdefault(name, version) != version and index.releases(name):
            export = "poetry export" if poetry else "uv export"
            raise ValueError(
                f"it locks {name} at both {chosen[name]} and {version} for this machine. Choose "
                f"your extras with `{export}`, and pass that file"
            )
    for pin in map("==".join, chosen.items()):
        wanted.add(pin)


def _read_project(document: Table, wanted: Wanted) -> None:
    project, tools = document.get("project", {}), document.get("tool", {})
    poetry, uv = tools.get("poetry", {}), tools.get("uv", {})
    wanted.installer = "poetry" if "poetry" in tools else "uv-project" if "uv" in tools else None
    by_poetry = dict(poetry.get("dependencies", {}))
    python = by_poetry.pop("python", None) or project.get("requires-python", "")
    wanted.need_python(SpecifierSet(_from_poetry(python)))
    for line in project.get("dependencies", ()):
        wanted.add(line)
    named_indexes = (*uv.get("index", ()), *poetry.get("source", ()))
    indexes = {entry.get("name"): entry.get("url", "") for entry in named_indexes}
    for name, entries in by_poetry.items():
        for entry in _applying(entries, wanted):
            if "version" in entry:
                wanted.add(f"{name}{_from_poetry(entry['version'])}")
            elif "source" not in entry:
                wanted.add_url(entry.get("url", ""), name)
    torchs_sources = uv.get("sources", {}).get("torch") or by_poetry.get("torch", [])
    for entry in uv.get("index", ()):
        if not entry.get("explicit"):
            wanted.note_index(entry.get("url", ""))
    for entry in _applying(torchs_sources, wanted):
        wanted.note_index(indexes.get(entry.get("index") or entry.get("source"), ""), is_sole=True)
    has_groups = document.get("dependency-groups") or "group" in poetry
    if has_groups or project.get("optional-dependencies"):
        wanted.remarks.append("No extra and no dependency group is installed.")


def _applying(entries: Any, wanted: Wanted) -> list[Table]:
    """A dependency is a version, a table, or a list of tables for different machines."""
    found = []
    for item in entries if isinstance(entries, list) else [entries]:
        entry = {"version": item} if isinstance(item, str) else item
        platform = f"sys_platform == '{entry['platform']}'" if "platform" in entry else None
        marker = entry.get("marker") or entry.get("markers") or platform
        pythons = SpecifierSet(_from_poetry(entry.get("python", "")))
        if (
            not (entry.get("optional") or entry.get("extra"))
            and (not marker or wanted.meets(marker))
            and (wanted.python is None or pythons.contains(wanted.python))
        ):
            found.append(entry)
    return found


def _from_poetry(constraint: str) -> str:
    """^1.2, ~1.2, * and a bare version, as PEP 440. Of alternatives, the last is the newest."""
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.+*!]*)", constraint.split("||")[-1]):
        parts = [int(part) for part in re.findall(r"\d+", version.partition("+")[0])[:3]]
        if operator in ("^", "~"):
            nonzero = next((at for at, part in enumerate(parts) if part), len(parts) - 1)
            at = nonzero if operator == "^" else min(1, len(parts) - 1)
            clauses += [f">={version}", "<" + ".".join(map(str, [*parts[:at], parts[at] + 1]))]
        else:
            clauses.append(f"{'==' if operator in ('', '=') else operator}{version}")
    return ",".join(clauses)
