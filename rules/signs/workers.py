"""Processes that load data."""

import re
from collections.abc import Iterator

from torchdoctor.facts import Finding, seen
from torchdoctor.facts.sign import LogContext, Signs
from torchdoctor.rules.workers import accelerator_in_worker, main_guard_missing, worker_unpicklable

from .causes import as_if
from .memory import KILLED

SIGNS = Signs()
_SENDING = r"multiprocess|[Dd]ata[Ll]oader|ForkingPickler|spawn_main"


@SIGNS.on(
    r"attempt has been made to start a new process|finished its bootstrapping phase"
    r"|freeze_?support\(\)\W+ line can be omitted"
)
def _no_guard(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    # The last top-level line of the script is the one that the new process ran again.
    tops = [call for call in case.complaint.calls if call.user and call.function == "<module>"]
    if tops:
        yield as_if(
            case, main_guard_missing.RULE, seen.MainGuard(line=(tops[-1].file, tops[-1].line))
        )
    else:
        yield main_guard_missing.unguarded("The program")


@SIGNS.on(
    r"Cannot re-?initialize (?:CUDA|XPU|MPS) in forked"
    r"|_?share_?(?:filename|fd)_?: only available on CPU"
    r"|CUDA (?:runtime )?error(?: \(3\) ?)?:? initialization error"
    r"|MPSGraphObject initialize\] may have been in progress"
)
def _in_worker(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    kind = "mps" if case.says("MPS|only available on CPU") else "cuda"
    used = seen.WorkerDevice(how="sent" if case.says("only available") else "forked")
    finding = as_if(case, accelerator_in_worker.RULE, used, kind)
    unsure = case.says("initialization error") and not case.mentions("(?i)worker|multiprocess")
    yield finding.doubted() if unsure else finding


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
    why = "local" if case.says("local object|lambda|<locals>") else "handle"
    why = "guarded" if case.says("get attribute") else why
    finding = worker_unpicklable.unsendable("a part of it cannot be pickled.", why)
    yield finding if sent else finding.doubted()


@SIGNS.on(r"KeyError: '_*[gs]etstate_*'|RecursionError")
def _answers_every_name(case: LogContext, _: re.Match[str]) -> Iterator[Finding]:
    sent = case.ran(r"reduction\.(?:dump|pickle)|ForkingPickler|spawn_main")
    if sent or (case.says("KeyError") and not case.complaint.calls):
        claim = "an object with __getattr__ cannot be pickled or unpickled."
        finding = worker_unpicklable.unsendable(claim, "getattr")
        yield finding if sent else finding.doubted()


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
        yield worker_unpicklable.unsendable("", "local").doubted(message)
    elif spawns and (case.says("DataLoader") or case.ran("ForkingPickler")):
        message = "A spawned worker died, as it does where the script has no main guard."
        yield from (finding.doubted(message) for finding in _no_guard(case, _))
    if case.says("DataLoader"):
        yield KILLED
