"""`torchdoctor snapshot`."""

import sys
from argparse import Namespace

from ..base.text_file import write_text
from ..commands.request import Request
from ..commands.snapshot import snapshot
from .output import check_writable, spinner


def main(arguments: Namespace) -> int:
    check_writable(arguments.output, ())
    request = Request(python=arguments.python, deep=bool(arguments.deep))
    with spinner() as progress:
        text = snapshot(request, progress)
    if arguments.output is None:
        sys.stdout.write(text)
    else:
        write_text("--output", arguments.output, text)
    return 0
