"""An import that fails in words that nothing else knows."""

import re
from collections.abc import Iterator

from torchdoctor.facts import Finding
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.knowledge.companions import COMPANIONS
from torchdoctor.knowledge.libraries import EXTENSIONS, distribution_of, is_ml

from .causes import cause, guess
from .fixes import companion_fault, extension_fault, fixes_of_import, reinstall_torch

SIGNS = Signs()
_OF_THE_CODE = "Attribute|Import|Name|Type|Value|Runtime|Assertion|Syntax|System"


@SIGNS.on(rf"^(?:{_OF_THE_CODE})Error|^OSError: \[WinError")
def _on_import(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    calls = case.complaint.calls
    loading = [distribution_of(c.module) for c in calls if c.module and c.function == "<module>"]
    # `python -m` runs a whole program from a module's top level.
    running = any(c.function == "<module>" and re.search(r"main\w*\(", c.code) for c in calls)
    is_absent = case.says("No module named|pip install|cannot open shared")
    if not loading or running or calls[-1].user or is_absent:
        return
    name = next((name for name in reversed(loading) if is_ml(name)), None)
    if name == "torch" and case.ran(r"torch[/\\]_*init_*\.py <module>"):
        message = "torch is installed, but importing it fails."
        yield cause("torch-import-fails", message, *reinstall_torch(case), packages=("torch",))
    elif name in COMPANIONS:
        yield companion_fault(case, name).doubted()
    elif name:
        other = next((p for p in case.packages if p != name and p not in loading[:-1]), None)
        names = (name, other) if other else (name,)
        message = f"{name} fails on import, as it does beside a library of another age."
        fixes = fixes_of_import(case, "known-bad-version", *names)
        yield guess("known-bad-version", message, *fixes, packages=names)
        if name in EXTENSIONS:
            yield extension_fault(case, name, sure=False)
