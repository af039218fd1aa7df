from dataclasses import replace

import pytest

from tests.support.cli import write_model
from tests.support.rehearsal import (
    RULES,
    environment,
    judged,
    located,
    marked,
    needs_torch,
    target_for,
    trace_of,
)
from torchdoctor.engine.inputs import Facts
from torchdoctor.engine.judge import judge
from torchdoctor.facts import TorchBuild


def model_with(folder, *lines, before=""):
    body = "".join(f"        {line}\n" for line in lines)
    source = f"class Net(nn.Module):\n    def forward(self, x):\n        x = x * self.w\n{body}"
    path = write_model(folder, f"{source}model = Net()\nmodel.w = nn.Parameter(torch.ones(()))")
    path.write_text(before + path.read_text())
    return path


def missing(trace, torch):
    report = judged(trace, torch=torch)
    return [f for f in report.findings if f.rule == "op-unsupported" and f.severity == "error"]


@pytest.mark.parametrize(
    ("code", "op", "lacks", "has"),
    [
        ("torch.tril_indices(4, 4, device=x.device)", "tril_indices", "2.5.1", "2.6.0"),
        ("x.kthvalue(2).values", "kthvalue.values", "2.8.0", "2.9.1"),
        ("x.logcumsumexp(1)", "_logcumsumexp", "2.8.0", "2.9.1"),
        ("torch.linalg.qr(x)[1]", "linalg_qr.out", "2.11.0", "2.12.1"),
        ("torch.linalg.svdvals(x.detach())", "_linalg_svd.U", "2.13.0", "2.14.1"),
        ("F.max_pool3d(x[None], 2)", "max_pool3d_with_indices", "2.7.1", "2.9.1"),
        (
            "F.interpolate(x, size=3, mode='bilinear', antialias=True)",
            "_upsample_bilinear2d_aa_backward.grad_input",
            "2.8.0",
            "2.14.1",
        ),
    ],
)
def test_a_missing_op_is_found_at_its_line_until_it_arrives(tmp_path, code, op, lacks, has):
    path = model_with(tmp_path, f"y = {code}  # -> op-unsupported", "return y, x")
    trace = trace_of(path, inputs=["2x2x4x4"])
    [finding] = missing(trace, lacks)
    assert finding.evidence["op"] == f"aten::{op}"
    assert [(finding.location.line, finding.rule)] == marked(path)
    assert [fix.kind for fix in finding.fixes] == ["command", "env", "advice"]
    assert f"torch>={has.rpartition('.')[0]}" in finding.fixes[0].command
    assert missing(trace, has) == []


def test_kernels_that_only_the_cpu_picks_raise_no_alarm(tmp_path):
    source = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv1d(8, 8, 1), nn.GroupNorm(2, 8)
            self.lstm, self.gru = nn.LSTM(8, 8), nn.GRU(8, 8)
            self.layer = nn.TransformerEncoderLayer(8, 2, 8, dropout=0.0, batch_first=True)
        def forward(self, x):
            x = self.layer(self.gru(self.lstm(self.norm(self.conv(x)))[0])[0])
            F.one_hot(x.argmax(-1))
            return F.binary_cross_entropy_with_logits(F.dropout(x), torch.ones_like(x))
    """
    trace = trace_of(write_model(tmp_path, source), inputs=["2x8x8"])
    assert "eval" in trace.phases
    for minor in range(17):
        assert located(judged(trace, torch=f"2.{minor}")) == []


def test_an_op_that_falls_back_is_a_note_and_one_on_the_cpu_is_nothing(tmp_path):
    lines = ("s = torch.linalg.svd(x)[1]", "return s, x.cpu().mode().values.to(x.device)")
    report = judged(trace_of(model_with(tmp_path, *lines), inputs=["4x4"]), torch="2.13.0")
    assert [(f.rule, f.severity) for f in report.findings] == [("op-unsupported", "note")]


@pytest.mark.parametrize(("early", "verdict"), [(True, "pass"), (False, "fail")])
def test_the_fallback_variable_counts_only_before_torch_is_imported(tmp_path, early, verdict):
    setting = "import os; os.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'\n"
    path = model_with(
        tmp_path, "return x.mode()", before=setting if early else f"import torch\n{setting}"
    )
    assert judged(trace_of(path, inputs=["2x4"]), torch="2.13.0").verdict == verdict


def test_a_layer_of_torch_is_located_where_it_was_created(tmp_path):
    source = """
    model = nn.Sequential(
        nn.Conv3d(1, 1, 1),
        nn.AdaptiveMaxPool3d(2),  # -> op-unsupported
    )
    """
    path = write_model(tmp_path, source)
    assert located(judged(trace_of(path), torch="2.13.0")) == marked(path)


def test_the_second_derivative_of_linear(tmp_path):
    source = """
    class Net(nn.Linear):
        def forward(self, x):
            u = super().forward(x.requires_grad_()).tanh()
            return torch.autograd.grad(u.sum(), x, create_graph=True)[0]  # -> op-unsupported
    model = Net(2, 2)
    """
    path = write_model(tmp_path, source)
    trace = trace_of(path)
    assert located(judged(trace, torch="2.0.1")) == marked(path)
    assert judged(trace, torch="2.1.2").verdict == "pass"


def test_sparse_gradients_need_sparse_kernels(tmp_path):
    trace = trace_of(write_model(tmp_path, "model = nn.Embedding(9, 4, sparse=True)"))
    [finding] = missing(trace, "2.7.1")
    assert "env" not in [fix.kind for fix in finding.fixes]
    assert missing(trace, "2.13.0") == []


@needs_torch("2.4")
def test_a_function_newer_than_the_judged_torch_is_a_warning(tmp_path):
    trace = trace_of(model_with(tmp_path, "return F.rms_norm(x, [4])"), "a100", inputs=["2x4"])
    assert [rule for _, rule in located(judged(trace, "a100", "2.3.1"), "warning")] == [
        "op-unsupported"
    ]
    assert located(judged(trace, "a100", "2.4.1"), "warning") == []


def test_a_torch_newer_than_the_tables_is_judged_by_its_own_op_table(tmp_path):
    lines = ("x.double()", "return x.mode().values, x.take(x.long()), F.linear(x.long(), x.long())")
    trace = trace_of(model_with(tmp_path, *lines), inputs=["2x4"])
    future = TorchBuild("2.99.0", mps_ops={"mode": "N", "take": "-"})
    report = judge(RULES, Facts(environment(), replace(target_for("mps"), torch=future), trace))
    found = {(f.rule, f.severity, f.evidence.get("op")) for f in report.findings}
    assert found == {
        ("dtype-unsupported", "error", None),
        ("op-unsupported", "error", "aten::take"),
        ("op-limit", "warning", "aten::linear"),
    }


def test_autocast_on_mps(tmp_path):
    lines = (
        "with torch.autocast(x.device.type, torch.bfloat16):  # -> autocast-unsupported",
        "    return x",
    )
    path = model_with(tmp_path, *lines)
    trace = trace_of(path, inputs=["2x4"])
    assert located(judged(trace, torch="2.4.1")) == marked(path)
    assert located(judged(trace, torch="2.5.1"), "warning") == marked(path)
    assert judged(trace, torch="2.6.0").findings == ()
