"""`torchdoctor snapshot`."""

import sys
from argparse import Namespace

from ..collect.recorded.snapshot import write_snapshot
from ..commands.examine import examine
from ..commands.request import Request
from .output import check_writable, spinner, write_file


def main(arguments: Namespace) -> int:
    check_writable(arguments.output, ())
    request = Request(python=arguments.python, deep=bool(arguments.deep))
    with spinner() as progress:
        text = write_snapshot(examine(request, progress))
    if arguments.output is None:
        sys.stdout.write(text)
    else:
        write_file(arguments.output, text)
    return 0
