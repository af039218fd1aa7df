"""`torchdoctor explain`."""

import sys
from argparse import Namespace

from ..base.errors import UsageError
from ..commands.explain import explain_log
from .options import request_from
from .output import check_outputs, deliver, spinner


def main(arguments: Namespace) -> int:
    name = "-" if arguments.log is None else arguments.log
    if name == "-" and (sys.stdin is None or (arguments.log is None and sys.stdin.isatty())):
        raise UsageError("explain needs a log: name a file, or pipe one in. To paste one, pass -.")
    request = request_from(arguments)
    check_outputs(arguments, ["/dev/stdin" if name == "-" else name, arguments.env])
    if name == "-":  # a spinner would draw over what is being pasted
        return deliver(explain_log(name, request), arguments)
    with spinner() as progress:
        progress("Reading the log")
        report = explain_log(name, request)
    return deliver(report, arguments)
