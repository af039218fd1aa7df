"""One file for each format."""

import importlib
from typing import Literal, get_args

from ..base.errors import UsageError
from ..facts import Report

Format = Literal["text", "json", "sarif", "github", "junit", "markdown"]
FORMATS: tuple[str, ...] = get_args(Format)


def render(report: Report, report_format: str, verbose: bool = False) -> str:
    """Only the text has a short form, so `verbose` changes no other."""
    if report_format not in FORMATS:
        raise UsageError(f"No format is named '{report_format}'. Use {', '.join(FORMATS)}.")
    write = importlib.import_module(f"{__name__}.{report_format}_report").render
    return str(write(report, verbose) if report_format == "text" else write(report))
