"""Where reports and progress go."""

import contextlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..base.errors import UsageError
from ..base.text_file import write_text
from ..facts import Report
from ..reports import FORMATS, render
from ..reports.terminal import terminal


@contextlib.contextmanager
def spinner() -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty() or (console := terminal(stderr=True)).is_dumb_terminal:
        yield lambda _: None
        return
    from rich.text import Text

    with console.status("") as status:
        yield lambda words: status.update(Text(words))


def check_outputs(arguments: Namespace, inputs: Iterable[str | None]) -> None:
    """Before the work, and not after it."""
    read = [*inputs, arguments.baseline]
    check_writable(arguments.output, read)
    for _, name in _further_outputs(arguments):
        check_writable(name, read, "--also")


def check_writable(name: str | None, inputs: Iterable[str | None], flag: str = "--output") -> None:
    if name is None:
        return
    output = Path(name)
    if output.is_dir() or not output.absolute().parent.is_dir():
        problem = "it is a folder" if output.is_dir() else "its folder does not exist"
        raise UsageError(f"{flag}: cannot write '{output}': {problem}.")
    read = (name for name in inputs if name and os.path.exists(name))
    is_source = output.suffix in (".py", ".ipynb")  # which a scan of its folder would read
    if output.exists() and (is_source or any(map(output.samefile, read))):
        raise UsageError(f"{flag}: '{output}' is one of the inputs, and would be overwritten.")


def deliver(report: Report, arguments: Namespace) -> int:
    """Prints and writes the report, and gives the exit code."""
    files = _further_outputs(arguments)
    files += [(arguments.format, arguments.output)] * (arguments.output is not None)
    with contextlib.suppress(BrokenPipeError):  # as under `| head`
        if arguments.output is None and arguments.format != "text":
            sys.stdout.buffer.write(render(report, arguments.format).encode("utf-8", "replace"))
        else:
            from ..reports.text_report import print_text

            print_text(report)
        sys.stdout.flush()
    for report_format, name in files:
        write_text("--output", name, render(report, report_format))
    return report.exit_code


def _further_outputs(arguments: Namespace) -> list[tuple[str, str]]:
    pairs = [item.partition("=")[::2] for item in arguments.also]
    for report_format, name in pairs:
        if report_format not in FORMATS or not name:
            raise UsageError(f"--also takes FORMAT=FILE, with one of {', '.join(FORMATS)}.")
    return pairs
