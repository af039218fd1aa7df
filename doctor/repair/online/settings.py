"""Where the user's installer looks for packages, read as that installer reads it."""

import ast
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from ...facts import Interpreter
from .running import Runner, Unproved, pip_command, read_toml

_PYPI = "https://pypi.org/simple"
_TRUE = ("1", "true", "yes", "on", "y", "t")


@dataclass(frozen=True)
class Settings:
    indexes: Sequence[str]
    find_links: Sequence[str] = ()
    first_wins: bool = False  # a package comes from the first index that has it, and no other
    trusted: Sequence[str] = ()
    certificate: str | None = None
    client_certificate: str | None = None
    proxy: str | None = None


def settings_for(package: str, python: Interpreter, runner: Runner) -> Settings:
    """A project can tie this one package to an index of its own."""
    try:
        if python.installer == "poetry":
            return _of_poetry(package)
        if python.installer.startswith("uv"):
            return _of_uv(package, python.installer == "uv-project")
    except (AttributeError, KeyError, TypeError) as error:
        raise Unproved("the installer's index settings could not be read") from error
    return _of_pip(runner.output("pip", [*pip_command(python), "config", "list"]))


def _of_pip(listing: str) -> Settings:
    values: dict[str, str] = {}
    for section in ("global", "install", ":env:"):
        for key, value in re.findall(rf"(?m)^{section}\.([\w-]+)=(['\"].*['\"])\s*$", listing):
            values[key] = ast.literal_eval(value) or values.get(key, "")
    indexes = [values.get("index-url") or _PYPI, *values.get("extra-index-url", "").split()]
    return Settings(
        [] if values.get("no-index", "").lower() in _TRUE else indexes,
        values.get("find-links", "").split(),
        trusted=values.get("trusted-host", "").split(),
        certificate=values.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"),
        client_certificate=values.get("client-cert"),
        proxy=values.get("proxy") or None,
    )


def _of_uv(package: str, project: bool) -> Settings:
    layers = [_uv_variables()]
    for table in _uv_files():
        layers += [table] if project else [table.get("pip", {}), table]

    def first(key: str) -> Any:
        return next((layer[key] for layer in layers if key in layer), None)

    def every(key: str) -> list[Any]:
        return [item for layer in layers for item in layer.get(key, ())]

    if first("offline"):
        raise Unproved("uv is set to stay offline")
    entries = every("index")
    for layer in layers:  # the older spellings rank below the newer
        entries += [{"url": url} for url in layer.get("extra-index-url", ())]
        entries += [{"url": layer["index-url"], "default": True}] if "index-url" in layer else []
    usual = [entry for entry in entries if not entry.get("explicit")]
    default = next((entry for entry in entries if entry.get("default")), {"url": _PYPI})
    chosen = [entry for entry in usual if not entry.get("default")]
    chosen += [] if default.get("explicit") else [default]
    if project and (named := _sources_of(package, first("sources") or {}, "index")):
        chosen = [entry for entry in entries if entry.get("name") in named]
    urls = [_with_login(entry, "UV_INDEX") for entry in ([] if first("no-index") else chosen)]
    flat = [url for url, entry in zip(urls, chosen, strict=False) if entry.get("format") == "flat"]
    return Settings(
        [url for url in urls if url not in flat],
        [*flat, *every("find-links")],
        first_wins=first("index-strategy") in (None, "first-index"),
        trusted=[host.split("://")[-1] for host in every("allow-insecure-host")],
        certificate=os.environ.get("SSL_CERT_FILE"),
        client_certificate=os.environ.get("SSL_CLIENT_CERT"),
    )


def _uv_variables() -> dict[str, Any]:
    def entry(text: str, default: bool) -> dict[str, Any]:
        named = re.fullmatch(r"([\w.-]+)=(.+)", text)
        return {"name": named and named[1], "url": named[2] if named else text, "default": default}

    def words(name: str) -> list[str]:
        return os.environ.get(name, "").split()

    layer = {
        "index": [entry(text, False) for text in words("UV_INDEX")]
        + [entry(text, True) for text in words("UV_DEFAULT_INDEX") or words("UV_INDEX_URL")],
        "extra-index-url": words("UV_EXTRA_INDEX_URL"),
        "find-links": list(filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))),
        "allow-insecure-host": words("UV_INSECURE_HOST"),
        "index-strategy": os.environ.get("UV_INDEX_STRATEGY"),
        "offline": os.environ.get("UV_OFFLINE", "").lower() in _TRUE,
    }
    return {key: value for key, value in layer.items() if value}


def _uv_files() -> Iterator[dict[str, Any]]:
    """The project's, the user's and the system's."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        yield read_toml(Path(named))
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        return
    for folder in (Path.cwd(), *Path.cwd().parents):
        own = read_toml(folder / "uv.toml")
        inside = read_toml(folder / "pyproject.toml").get("tool", {}).get("uv", {})
        if own or inside:
            yield {**own, "sources": inside.get("sources", {})} if own else inside
            break
    yield read_toml(_user_folder() / "uv/uv.toml")
    if sys.platform == "win32":
        yield read_toml(Path(os.environ.get("PROGRAMDATA", ""), "uv/uv.toml"))
    else:
        folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        yield next(filter(None, (read_toml(Path(name, "uv/uv.toml")) for name in folders)), {})


def _of_poetry(package: str) -> Settings:
    poetry = read_toml(Path("pyproject.toml")).get("tool", {}).get("poetry", {})
    sources = poetry.get("source", [])
    ranked = {
        rank: [source for source in sources if source.get("priority", "primary") == rank]
        for rank in ("default", "primary", "secondary", "supplemental")
    }
    primary = ranked["default"] + ranked["primary"]
    if not primary and all(source["name"].lower() != "pypi" for source in sources):
        primary = [{"name": "PyPI"}]
    chosen = primary + ranked["secondary"] + ranked["supplemental"]
    if named := _sources_of(package, poetry.get("dependencies", {}), "source"):
        chosen = [source for source in sources if source["name"] in named]
    folder = os.environ.get("POETRY_CONFIG_DIR") or _user_folder(library=True) / "pypoetry"
    stored = read_toml(Path(folder, "auth.toml")).get("http-basic", {})
    return Settings(
        [
            _with_login({"url": _PYPI, **source}, "POETRY_HTTP_BASIC", stored.get(source["name"]))
            for source in chosen
        ],
        first_wins=len(primary) == 1,
        certificate=os.environ.get("REQUESTS_CA_BUNDLE"),
    )


def _sources_of(package: str, table: Mapping[str, Any], key: str) -> list[str]:
    """The indexes that a project ties this package to."""
    own: Any = next(
        (value for name, value in table.items() if canonicalize_name(name) == package), []
    )
    entries = own if isinstance(own, list) else [own]
    return [entry[key] for entry in entries if isinstance(entry, dict) and key in entry]


def _with_login(
    entry: Mapping[str, Any], prefix: str, stored: Mapping[str, str] | None = None
) -> str:
    name = re.sub(r"\W", "_", entry.get("name") or "").upper()
    user, password = (
        quote(os.environ.get(f"{prefix}_{name}_{key.upper()}") or (stored or {}).get(key, ""), "")
        for key in ("username", "password")
    )
    url: str = entry["url"]
    if not (user or password) or "@" in url:
        return url
    return url.replace("://", f"://{user}{':' * bool(password)}{password}@", 1)


def _user_folder(library: bool = False) -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", ""))
    if sys.platform == "darwin" and library:
        return Path.home() / "Library/Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
