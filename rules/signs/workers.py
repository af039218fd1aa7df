"""Processes that load data."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchdoctor.facts import DeviceKind, Finding, seen
from torchdoctor.rules.workers import accelerator_in_worker, main_guard_missing, worker_unpicklable

from .memory import KILLED
from .sign import LogContext, Signs, doubted

SIGNS = Signs()
_SENDING = r"multiprocess|[Dd]ata[Ll]oader|ForkingPickler|spawn_main"


@SIGNS.on(
    r"attempt has been made to start a new process|finished its bootstrapping phase"
    r"|freeze_?support\(\)\W+ line can be omitted"
)
def _no_guard(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    # The last top-level line of the script is the one that the new process ran again.
    tops = [call for call in case.complaint.calls if call.user and call.function == "<module>"]
    line = (tops[-1].file, tops[-1].line) if tops else ("", 0)
    finding = case.incident(main_guard_missing.RULE, seen.MainGuard(line=line))
    unplaced = finding.message.replace("This line", "The program")
    yield finding if tops else replace(finding, message=unplaced, location=None, related=())


@SIGNS.on(
    r"Cannot re-?initialize (?:CUDA|XPU|MPS) in forked"
    r"|_?share_?(?:filename|fd)_?: only available on CPU"
    r"|CUDA (?:runtime )?error(?: \(3\) ?)?:? initialization error"
    r"|MPSGraphObject initialize\] may have been in progress"
)
def _in_worker(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    kind: DeviceKind = "mps" if case.says("MPS|only available on CPU") else "cuda"
    used = seen.WorkerDevice(how="sent" if case.says("only available") else "forked")
    case = replace(case, target=replace(case.target, kind=kind))
    finding = case.incident(accelerator_in_worker.RULE, used)
    unsure = case.says("initialization error") and not case.mentions("(?i)worker|multiprocess")
    yield doubted(finding) if unsure else finding


@SIGNS.on(
    r"Can't (?:pickle|get local object|get attribute '\w+' on <module '_*(?:mp_)?main)"
    r"|cannot pickle|\bPicklingError|(?:objects?|pointers) (?:cannot|can't) be pickled"
    r"|no default _*reduce_* due to|should only be shared between processes through inheritance"
    r"|Cowardly refusing to serialize|Pickling of .{1,60} is not supported|cannot serialize '_io"
    r"|cannot be converted to a Python object for pickling"
)
def _unpicklable(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    sent = case.ran(_SENDING)
    if case.ran(r"torch\.(?:save|load)|serialization\.py|deepcopy") and not sent:
        return
    if not sent and case.ran(r"pickle\.(?:dump|load)|joblib"):
        return
    unnamed = case.says("get attribute")
    finding = case.incident(
        worker_unpicklable.RULE,
        seen.Unpicklable(
            what=case.said + " <locals>" * bool(case.says("local object")),
            error="main guard" if unnamed else "",
        ),
    )
    message = (
        "Workers are spawned, so they get their data by pickle, and a part of it cannot be pickled."
    )
    yield replace(finding, message=message) if sent else doubted(finding, message)


@SIGNS.on(r"KeyError: '_*[gs]etstate_*'|RecursionError")
def _answers_every_name(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    sent = case.ran(r"reduction\.(?:dump|pickle)|ForkingPickler|spawn_main")
    if sent or (case.says("KeyError") and not case.complaint.calls):
        refused = seen.Unpicklable(
            path="an object", what="one with __getattr__", way="loads", error=case.said
        )
        finding = case.incident(worker_unpicklable.RULE, refused)
        yield finding if sent else doubted(finding)


@SIGNS.on(
    r"DataLoader worker \(pid\(s\) [\d, ]+\) exited unexpectedly|EOFError: Ran out of input"
    r"|BrokenPipeError"
)
def _worker_died(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    spawns = case.environment.platform.system != "Linux"
    if case.says("EOFError") and case.ran("spawn_main"):
        message = (
            "The parent process failed to pickle what this worker needs. Its own error is not in "
            "the log."
        )
        yield doubted(
            case.incident(worker_unpicklable.RULE, seen.Unpicklable(what="lambda")), message
        )
    elif spawns and (case.says("DataLoader") or case.ran("ForkingPickler")):
        message = "A spawned worker died, as it does where the script has no main guard."
        yield from (doubted(finding, message) for finding in _no_guard(case, _))
    if case.says("DataLoader"):
        yield KILLED
