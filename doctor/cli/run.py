"""`torchdoctor run`."""

from argparse import Namespace

from ..collect.rehearsal.command import parse_command
from ..commands.run import run
from .options import request_from
from .output import check_outputs, deliver, spinner


def main(arguments: Namespace) -> int:
    command = parse_command(arguments.words, arguments.steps)
    request = request_from(arguments)
    check_outputs(arguments, [*command.words, arguments.env])
    with spinner() as progress:
        report = run(request, command, progress)
    return deliver(report, arguments)
