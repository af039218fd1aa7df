"""`torchdoctor.check`: the model is copied into a subprocess, so nothing here is disturbed."""

import sys
from collections.abc import Sequence
from typing import Any

from .base.errors import UsageError
from .collect.rehearsal.handover import handed_over
from .collect.rehearsal.options import RehearsalOptions
from .collect.targets import parse_device, parse_memory, parse_version
from .commands import check as command
from .commands.request import Request
from .facts import FailOn, Finding, Report, Verdict
from .reports import Format, render


class CheckFailed(AssertionError):
    """Its message is the report."""


class Result:
    """What `check` found. It is true where the verdict is pass, and prints as the text report."""

    def __init__(self, report: Report | None) -> None:
        self._report = report

    @property
    def verdict(self) -> Verdict:
        """The worst of the targets' verdicts: pass, fail or incomplete."""
        return self._report.verdict if self._report else "pass"

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Of all targets, in their order."""
        parts = self._report.targets if self._report else ()
        return tuple(finding for part in parts for finding in part.findings)

    def render(self, format: Format = "text", *, verbose: bool = False) -> str:
        """The report as `--format` writes it. `verbose` is `--verbose`."""
        return render(self._report, format, verbose) if self._report else ""

    def raise_unless_passed(self) -> None:
        """Raises CheckFailed where the verdict is fail or incomplete."""
        __tracebackhide__ = True  # for pytest
        if not self:
            raise CheckFailed(f"torchdoctor: {self.verdict}\n{self}")

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return self.render()


def check(
    model: Any,
    inputs: Any = None,
    *,
    device: str | Sequence[str] = (),
    torch: str | None = None,
    macos: str | None = None,
    memory: str | None = None,
    shapes_only: bool = False,
    fail_on: FailOn = "error",
    timeout: float = 300,
) -> Result:
    """Rehearses a training step of an nn.Module, or of the one that a function returns.

    `inputs` is one argument of forward, a tuple of them, or a dict of them by name. The other
    arguments are the flags of `torchdoctor check`.
    """
    if "_torchdoctor_agent" in sys.modules:
        return Result(None)  # a rehearsal has come upon this call, and is the check itself
    if fail_on not in ("error", "warning", "never") or not timeout > 0:
        raise UsageError("fail_on must be error, warning or never, and timeout positive.")
    names = [device] if isinstance(device, str) or not isinstance(device, Sequence) else device
    devices = [parse_device(str(name)) for name in names]
    versions = parse_version("torch", torch, "2.5.1"), parse_version("macos", macos, "14.5")
    with handed_over(model, inputs) as handed:
        request = Request(
            devices,
            [handed],
            sys.executable,
            *versions,
            memory=parse_memory(memory),
            timeout=timeout,
            fail_on=fail_on,
            options=RehearsalOptions(shapes_only=shapes_only),
        )
        return Result(command.check(request, lambda _: None))
