"""Writes docs/rules.md and docs/flags.md from the code, and the README's picture from a report."""

import io
import os
import sys
from pathlib import Path

from rich.console import Console

from torchdoctor.cli.calls import COMMANDS
from torchdoctor.cli.options import OPTIONS, Option
from torchdoctor.collect.rehearsal.model_request import parse_model_request
from torchdoctor.collect.targets import parse_device
from torchdoctor.commands.check import check
from torchdoctor.commands.request import Request
from torchdoctor.facts.lines import grouped
from torchdoctor.reports.rule_page import rule_page
from torchdoctor.reports.terminal import Page
from torchdoctor.reports.text_report import write
from torchdoctor.rules.builtin import RULES

ROOT = Path(__file__).parent.parent
EXAMPLE = "examples/model.py"
FLAGS_INTRODUCTION = """\
# Commands and flags

`python -m tools.generate_docs` writes this file. `torchdoctor COMMAND --help` shows one command's
flags, and `torchdoctor --version` the version. Write `--flag VALUE` or `--flag=VALUE`, in full.
Without its dashes, a flag is also a key of the [configuration](configuration.md).

`torchdoctor --install-completion` adds completion to bash, zsh, fish or PowerShell, and
`--show-completion` prints the script instead. It completes commands, flags, their choices, devices
and rule ids.
"""


def rules_page() -> str:
    """Every built-in rule's page, in one file."""
    title = "# Rules\n\n`torchdoctor rules ID` prints these pages. `python -m tools.generate_docs` "
    return "\n".join([f"{title}writes this file.\n", *map(rule_page, RULES)])


def flags_page() -> str:
    """The commands, then a table for each group of their help."""
    lines = [FLAGS_INTRODUCTION, "| Command | Does |", "|---|---|"]
    lines += [f"| `{name}` | {call.__doc__} |" for name, call in COMMANDS.items()]
    for group in grouped(OPTIONS.items(), lambda item: item[1].group):
        lines += [
            f"\n## {group[0][1].group}\n",
            "| Given as | Commands | Meaning |",
            "|---|---|---|",
        ]
        lines += [_flag_row(key.replace("_", "-"), option) for key, option in group]
    return "\n".join(lines) + "\n"


def _flag_row(name: str, option: Option) -> str:
    flag = f"--{name} {option.value or '|'.join(option.choices)}".strip().replace("|", "\\|")
    given = {"argument": option.value, "key": name}.get(option.form, flag)
    only = {"key": " A key only.", "flag": " A flag only."}.get(option.form, "")
    return f"| `{given}` | {', '.join(option.commands)} | {option.described}{only} |"


def picture() -> str:
    """A real report on the example, as SVG."""
    request = Request([parse_device("mps")], [parse_model_request(EXAMPLE, (), ())], sys.executable)
    console = Console(file=io.StringIO(), record=True, width=100, force_terminal=True)
    write(check(request, lambda _: None), Page(io.StringIO(), console))
    svg = console.export_svg(title=f"torchdoctor check --model {EXAMPLE} --device mps")
    return svg.replace("<svg ", '<svg xml:space="preserve" ', 1)


if __name__ == "__main__":
    os.chdir(ROOT)
    Path("docs/rules.md").write_text(rules_page(), encoding="utf-8")
    Path("docs/flags.md").write_text(flags_page(), encoding="utf-8")
    Path("docs/report.svg").write_text(picture(), encoding="utf-8")
