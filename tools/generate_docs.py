"""Writes docs/rules.md from the rules, and the README's picture from a real report."""

import io
import os
import sys
from pathlib import Path

from rich.console import Console

from torchdoctor.collect.rehearsal.model_request import parse_model_request
from torchdoctor.collect.targets import parse_device
from torchdoctor.commands.check import check
from torchdoctor.commands.request import Request
from torchdoctor.reports.rule_page import rule_page
from torchdoctor.reports.terminal import Page
from torchdoctor.reports.text_report import write
from torchdoctor.rules.builtin import RULES

ROOT = Path(__file__).parent.parent
EXAMPLE = "examples/model.py"


def rules_page() -> str:
    title = "# Rules\n\n`torchdoctor rules ID` prints these pages. `python -m tools.generate_docs` "
    return "\n".join([f"{title}writes this file.\n", *map(rule_page, RULES)])


def picture() -> str:
    request = Request([parse_device("mps")], [parse_model_request(EXAMPLE, (), ())], sys.executable)
    console = Console(file=io.StringIO(), record=True, width=100, force_terminal=True)
    write(check(request, lambda _: None), Page(io.StringIO(), console))
    svg = console.export_svg(title=f"torchdoctor check --model {EXAMPLE} --device mps")
    return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


if __name__ == "__main__":
    os.chdir(ROOT)
    Path("docs/rules.md").write_text(rules_page(), encoding="utf-8")
    Path("docs/report.svg").write_text(picture(), encoding="utf-8")
