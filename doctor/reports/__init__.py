"""One file for each format."""

import importlib

from ..base.errors import UsageError
from ..facts import Report

FORMATS = ("text", "json", "sarif", "github", "junit", "markdown")


def render(report: Report, report_format: str) -> str:
    if report_format not in FORMATS:
        raise UsageError(f"No format is named '{report_format}'. Use {', '.join(FORMATS)}.")
    return str(importlib.import_module(f"{__name__}.{report_format}_report").render(report))
