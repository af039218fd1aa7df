"""`torchdoctor check`."""

from argparse import Namespace
from dataclasses import replace

from ..base.errors import UsageError
from ..commands.request import Request
from .options import request_from
from .output import check_outputs, deliver, spinner


def main(arguments: Namespace) -> int:
    _refuse_clashes(arguments)
    from ..commands.check import check

    request = _request(arguments)
    with spinner() as progress:
        report = check(request, progress)
    return deliver(report, arguments)


def _refuse_clashes(arguments: Namespace) -> None:
    if arguments.model is None and (arguments.init or arguments.input):
        raise UsageError("--init and --input describe a model, so they need --model.")
    if arguments.model is not None and arguments.static:
        raise UsageError("--static imports nothing, so it cannot rehearse --model.")
    if arguments.deep and (arguments.static or arguments.env or arguments.requirements):
        raise UsageError(
            "--deep imports what is installed here, so it goes with none of --static, --env "
            "and --requirements."
        )
    if arguments.requirements == "":
        raise UsageError("--requirements needs the name of a file.")
    runs_nothing = arguments.static or ((arguments.paths or arguments.scan) and not arguments.model)
    if runs_nothing and (arguments.fix or arguments.diff):
        raise UsageError("A fix is proved by running it, so --fix and --diff need --model or run.")


def _request(arguments: Namespace) -> Request:
    own = {"model": arguments.model, "init": arguments.init, "input": arguments.input}
    wanted = [*[own] * (arguments.model is not None), *arguments.models]
    request = replace(
        request_from(arguments),
        paths=arguments.paths if arguments.paths or arguments.scan else None,
        exclude=arguments.exclude,
        static=bool(arguments.static),
        deep=bool(arguments.deep),
        requirements=arguments.requirements,
    )
    read = [arguments.requirements, *arguments.paths, arguments.env]
    if wanted:
        from ..collect.rehearsal.model_request import parse_model_request

        models = [
            parse_model_request(m["model"], m.get("init", ()), m.get("input", ())) for m in wanted
        ]
        request = replace(request, models=models)
        read += [item.partition("@")[2] for m in wanted for item in m.get("init", ())]
        read += [model.source for model in models]
    check_outputs(arguments, read)
    return request
