from dataclasses import replace

import pytest

from tests.support.machines import RULES, diagnosis, loud, machine
from torchdoctor.collect.targets import parse_device, resolve_target
from torchdoctor.engine.judge import judge
from torchdoctor.facts import Failure, Finding, Frame, OpUse, RealStep, Site, TensorInfo, Trace
from torchdoctor.knowledge.error_messages import meaning_of

LINE = Site((Frame("model.py", 7, user=True),))
PHASES = ("move", "forward", "backward", "optimizer", "eval")
MISSING = Trace("2.8.0", phases=PHASES, ops=(OpUse("mode", "mode", LINE),))
HEALTHY = Trace("2.8.0", phases=PHASES)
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
    "can't convert cuda:0 device type tensor to numpy.": "numpy-on-device",
    "CUDA error: no kernel image is available for execution on the device": "cuda-arch-missing",
    "Torch not compiled with CUDA enabled": "device-hardcoded",
}  # fmt: skip


def on_a_real_mac(trace, phases=PHASES, message=None):
    failure = message and Failure("forward", message, "RuntimeError", LINE)
    return diagnosis(machine(), "mps", replace(trace, real=RealStep(phases, failure)))


def test_a_rule_that_crashes_is_reported_and_the_others_run():
    environment = machine(torch=None)
    faulty = replace(RULES[0], id="faulty", check=lambda target: 1 / 0)
    target = resolve_target(parse_device("cpu"), environment)
    report = judge([faulty, *RULES], environment, target, None, "never")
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
    assert meaning_of(message) is None
    assert on_a_real_mac(HEALTHY, ("move",), message).verdict == "incomplete"
