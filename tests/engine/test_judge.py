from dataclasses import replace

import pytest

from tests.support.machines import RULES, cuda_build, diagnosis, loud, mac, machine
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.engine.plugins import load_signs
from torchdoctor.facts import (
    Failure,
    Finding,
    Frame,
    MemoryUse,
    OpUse,
    RealStep,
    Site,
    TensorInfo,
    TorchBuild,
    Trace,
)
from torchdoctor.facts.sign import Sign

LINE = Site((Frame("model.py", 7, user=True),))
PHASES = ("move", "forward", "backward", "optimizer", "eval")
MISSING = Trace("2.8.0", phases=PHASES, ops=(OpUse("mode", "mode", LINE),))
HEALTHY = Trace("2.8.0", phases=PHASES)
MAC = machine(TorchBuild("2.8.0", mps=True), platform=mac("15.1"))
GPU = machine(cuda_build("2.8.0+cu128", "12.8", "80 90"), gpus=["a100"], driver="570.86")
OOM = "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 39.38 GiB"
# As real devices print them in public reports.
MESSAGES = {
    "The operator 'aten::mode' is not currently implemented for the MPS device.": "op-unsupported",
    "derivative for aten::linear_backward is not implemented": "op-unsupported",
    "Output channels > 65536 not supported at the MPS device. As a temporary fix": "op-limit",
    "MPS: Unsupported Border padding mode": "op-limit",
    "Conv3D is not supported on MPS": "op-limit",
    "BFloat16 is not supported on MPS": "dtype-unsupported",
    "Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64.": "dtype-unsupported",
    "Placeholder storage has not been allocated on MPS device!": "device-mismatch",
    "can't convert mps:0 device type tensor to numpy.": "numpy-on-device",
    "MPS backend out of memory (MPS allocated: 17.9 GB, max allowed: 18.13 GB).": "out-of-memory",
    "Torch not compiled with CUDA enabled": "device-hardcoded",
}  # fmt: skip


def on_a_real_mac(trace, phases=PHASES, message=None):
    failure = message and Failure("forward", message, "RuntimeError", LINE)
    return on_real("mps", MAC, replace(trace, real=RealStep(phases, failure)))


def on_real(device, environment, trace, rules=RULES):
    target = replace(resolve_target(parse_device(device), environment), present=True)
    return judge(rules, Facts(environment, target, trace))


def test_a_rule_that_crashes_is_reported_and_the_others_run():
    environment = machine(torch=None)
    faulty = replace(RULES[0], id="faulty", check=lambda target: 1 / 0)
    target = resolve_target(parse_device("cpu"), environment)
    report = judge([faulty, *RULES], Facts(environment, target), "never")
    assert loud(report) == [("error", "torch-missing")]
    assert report.verdict == "incomplete"
    assert "ZeroDivisionError" in report.skipped[0].reason


def test_an_error_needs_a_fix():
    with pytest.raises(ValueError, match="needs a fix"):
        Finding("rule", "error", "observed", "message")


def test_a_real_step_that_runs_overrules_the_table():
    assert diagnosis(machine(), "mps", MISSING).verdict == "fail"
    assert on_a_real_mac(MISSING).verdict == "pass"


def test_it_does_not_overrule_a_phase_that_it_never_finished():
    in_eval = replace(MISSING, ops=(OpUse("mode", "mode", LINE, phase="eval"),))
    assert on_a_real_mac(in_eval, PHASES[:-1]).verdict == "fail"


def test_it_does_not_overrule_a_silently_wrong_result():
    sizes = [TensorInfo("float32", (1, n, n)) for n in (10, 4)]
    pool = OpUse("adaptive_max_pool2d", "pool", LINE, {"self": sizes[0]}, sizes[1])
    assert loud(on_a_real_mac(replace(HEALTHY, ops=(pool,)))) == [("error", "op-limit")]


def test_a_real_failure_confirms_the_finding_that_foresaw_it():
    [finding] = on_a_real_mac(MISSING, ("move",), next(iter(MESSAGES))).findings
    assert finding.confidence == "observed"


@pytest.mark.parametrize(("message", "rule"), MESSAGES.items())
def test_a_real_failure_that_no_table_knew_is_an_error(message, rule):
    report = on_a_real_mac(HEALTHY, ("move",), message)
    assert loud(report) == [("error", rule)]
    assert report.findings[0].location.line == 7


def test_an_unrecognised_real_failure_is_no_pass():
    message = "mat1 and mat2 shapes cannot be multiplied"
    assert on_a_real_mac(HEALTHY, ("move",), message).verdict == "incomplete"


def failing(message, trace=HEALTHY):
    return replace(
        trace, real=RealStep(("move",), Failure("forward", message, "RuntimeError", LINE))
    )


@pytest.mark.parametrize(
    ("message", "rule"),
    [
        (OOM, "out-of-memory"),
        (
            "CUDA error: no kernel image is available for execution on the device",
            "extension-mismatch",
        ),
        ("CUDA error: invalid device ordinal", "device-ordinal"),
        ("cudnn RNN backward can only be called in training mode", "op-limit"),
        ("PyTorch is not linked with support for mps devices", "device-hardcoded"),
    ],
)
def test_a_real_gpu_s_failure_is_read_by_the_signs_of_explain(message, rule):
    [finding] = on_real("cuda", GPU, failing(message)).findings
    assert (finding.severity, finding.rule, finding.location.line) == ("error", rule, 7)
    assert message in finding.evidence["real_device_error"]


def test_running_out_of_memory_confirms_the_count_though_at_another_line():
    peak = MemoryUse(device="cuda:0", weights=39 * 2**30, site=Site((Frame("model.py", 3, True),)))
    barely = replace(HEALTHY, memory=(peak,))
    assert loud(on_real("cuda", GPU, barely)) == [("warning", "out-of-memory")]
    [finding] = on_real("cuda", GPU, failing(OOM, barely)).findings
    assert (finding.severity, finding.confidence, finding.location.line) == ("error", "observed", 3)


@pytest.mark.parametrize("message", ["Torch not compiled with CUDA", "No CUDA GPUs are available"])
def test_a_real_step_on_the_cpu_is_not_told_to_get_a_gpu(message):
    assert loud(on_real("cpu", machine(), failing(message))) == [("error", "device-hardcoded")]


def test_a_sign_that_only_guesses_gives_no_finding_and_no_pass():
    report = on_real("cuda", GPU, failing("CUDA error: invalid configuration argument"))
    assert (report.verdict, report.findings) == ("incomplete", ())


def test_a_sign_that_crashes_is_reported_and_the_next_is_read(monkeypatch):
    [signs] = load_signs()[0]
    monkeypatch.setattr(signs, "listed", [Sign("memory", lambda *_: 1 / 0), *signs.listed])
    report = on_real("cuda", GPU, failing(OOM))
    assert loud(report) == [("error", "out-of-memory")]
    assert [s.blocking for s in report.skipped if "ZeroDivisionError" in s.reason] == [True]


@pytest.mark.parametrize(
    ("printed", "how", "rules"),
    [
        ("what(): CUDA error: invalid device ordinal", dict(ended="crash"), ["device-ordinal"]),
        ("retrying after CUDA out of memory", dict(ended="timeout", stopped="timeout"), []),
        ("GPU available: True, used: False", dict(ended="crash"), []),
    ],
)
def test_a_last_line_counts_only_where_the_process_died_of_it(printed, how, rules):
    failure = Failure("forward", f'the process ended after printing "{printed}"', **how)
    report = on_real("cuda", GPU, replace(HEALTHY, real=RealStep(("move",), failure)))
    assert [finding.rule for finding in report.findings] == rules
    assert report.verdict == ("fail" if rules else "incomplete")
