"""Uses all of docs/python.md, and prints one report."""

import json

import torch
import torchdoctor
from torchdoctor import CheckFailed, Result, UsageError, check

passed = check(torch.nn.Linear(4, 2), torch.ones(8, 4), device="cpu")
assert isinstance(passed, Result) and passed and passed.verdict == "pass"
passed.raise_unless_passed()

failed = torchdoctor.check(
    model=lambda: torch.nn.Linear(4, 2).double(),
    inputs={"input": torch.ones(8, 4, dtype=torch.float64)},
    device=["mps"],
    torch="2.7.1",
    macos="14.5",
    memory="8GB",
    shapes_only=True,
    fail_on="warning",
    timeout=250,
)
assert not failed and failed.verdict == "fail"
finding = failed.findings[0]
assert (finding.rule, finding.severity) == ("dtype-unsupported", "error")
assert finding.confidence in ("observed", "derived") and isinstance(finding.message, str)
assert finding.location.file.endswith("uses_api.py") and finding.location.line == 14
assert finding.evidence["dtype"] == "float64"
assert finding.fixes[0].kind == "advice" and finding.fixes[0].title
for name in ("text", "json", "sarif", "github", "junit", "markdown"):
    assert finding.rule in failed.render(name)
assert finding.rule in str(failed) and finding.rule in repr(failed)

try:
    failed.raise_unless_passed()
except AssertionError as error:
    assert isinstance(error, CheckFailed) and finding.rule in str(error)
else:
    raise SystemExit("a failed check raised nothing")

try:
    check(torch.nn.Linear(4, 2), (torch.ones(8, 4),), device="no-such-device")
except UsageError:
    pass
else:
    raise SystemExit("an unknown device was accepted")

assert isinstance(torchdoctor.__version__, str)
print(json.dumps(json.loads(failed.render(format="json"))))
