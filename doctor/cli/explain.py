"""`torchdoctor explain`."""

import sys
from argparse import Namespace

from ..base.errors import UsageError
from ..commands.explain import explain
from .options import request_from
from .output import check_outputs, deliver, spinner


def main(arguments: Namespace) -> int:
    name = "-" if arguments.log is None else arguments.log
    if name == "-" and (sys.stdin is None or (arguments.log is None and sys.stdin.isatty())):
        raise UsageError("explain needs a log: name a file, or pipe one in. To paste one, pass -.")
    request = request_from(arguments)
    check_outputs(arguments, ["/dev/stdin" if name == "-" else name, arguments.env])
    if name == "-":  # a spinner would draw over what is being pasted
        return deliver(explain(request, name, lambda _: None), arguments)
    with spinner() as progress:
        report = explain(request, name, progress)
    return deliver(report, arguments)
