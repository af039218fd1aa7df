"""Turns the flags that several commands share into a request."""

import math
from argparse import Namespace

from ..base.errors import UsageError
from ..collect.rehearsal.options import RehearsalOptions
from ..collect.targets import parse_device, parse_memory, parse_version
from ..commands.request import Request
from ..engine.policy import Policy

_LONGEST_TIMEOUT = 10**6


def request_from(arguments: Namespace) -> Request:
    if math.isnan(arguments.timeout) or arguments.timeout <= 0:
        raise UsageError("--timeout must be a positive number of seconds.")
    if arguments.env == "":
        raise UsageError("--env needs the name of a file.")
    if arguments.fix and arguments.diff:
        raise UsageError("--diff shows what --fix would do, so give one of them.")
    return Request(
        devices=[parse_device(name) for name in arguments.device],
        python=arguments.python,
        torch=parse_version("--torch", arguments.torch, "2.5.1 or 2.5.1+cu124"),
        macos=parse_version("--macos", arguments.macos, "14.5"),
        memory=parse_memory(arguments.memory),
        local=bool(arguments.local),
        online=bool(arguments.online),
        recorded=arguments.env,
        timeout=min(arguments.timeout, _LONGEST_TIMEOUT),
        fail_on=arguments.fail_on,
        mend="fix" if arguments.fix else "diff" if arguments.diff else None,
        policy=policy_from(arguments),
        write_baseline=bool(arguments.write_baseline),
        options=RehearsalOptions(
            arguments.guard, tuple(arguments.allow_write), bool(arguments.shapes_only)
        ),
    )


def policy_from(arguments: Namespace) -> Policy:
    select, ignore = (
        [rule for item in items for rule in item.replace(",", " ").split()]
        for items in (arguments.select, arguments.ignore)
    )
    if select or ignore or arguments.severity:
        from ..engine.plugins import check_ids

        for origin, ids in dict(select=select, ignore=ignore, severity=arguments.severity).items():
            check_ids(origin, ids)
    baseline = None
    if arguments.baseline is not None or arguments.write_baseline:
        from ..engine.baseline import DEFAULT_NAME, read_baseline

        scans = (getattr(arguments, "paths", None) or arguments.scan) and not arguments.model
        found_by = "scan" if scans else arguments.command
        baseline = read_baseline(
            arguments.baseline or DEFAULT_NAME, found_by, arguments.write_baseline
        )
    return Policy(frozenset(select), frozenset(ignore), arguments.severity, baseline)
