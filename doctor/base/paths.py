"""Paths as reports give them."""

from pathlib import Path


def shown_path(file: str) -> str:
    """Relative where it lies under the working directory."""
    try:
        return Path(file).relative_to(Path.cwd()).as_posix()
    except (ValueError, OSError):
        return file
