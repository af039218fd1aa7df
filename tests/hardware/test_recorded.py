"""The virtual device and the tables, against what real devices did.

Each committed recording is held, and so is a fresh one of any device that this machine has.
"""

import json

import pytest

from tests.hardware import crashes, jobs, record, replay
from tests.hardware.bench import need, twin_of
from tests.hardware.expressions import CUDA_GROUPS, GROUPS, PAIRS
from tests.hardware.programs import HUNGRY_SIZES, PROGRAMS
from tests.hardware.sweeps import SWEEPS
from tests.rules.signs.support import findings
from tests.support.rehearsal import PYTHON
from torchdoctor.knowledge import arches, builds, gpus, mps_ops, table
from torchdoctor.knowledge.backends import backend_of
from torchdoctor.knowledge.memory import fullest
from torchdoctor.knowledge.torch_sources import MISSING, NATIVE

slow = pytest.mark.slow
FILES = {path.stem: path for path in sorted(record.RECORDED.glob("*.json"))}
TRUTHS = {}  # by source, since a fresh recording takes minutes
# By kind of device, the cases that differ for a blind spot which docs/rehearsal.md names.
BLIND = {
    "cpu": {
        # Under a dispatch mode torch takes the kernel that also gives indices.
        "order(nn.MaxPool1d(2).to(d)(last(2, 4, *[6] * 1)))",
        # Autocast reaches the ops that these call in C++.
        *(f"op({name!r}, within=cast)" for name in ("linalg.pinv", "linalg.pinv hermitian")),
        *(
            f"op({name!r}, torch.half, cast)"
            for name in ("matrix_exp", "roll", "_chunk_cat", "fft.fftshift", "fft.ifftshift")
        ),
    }
}


def truth_of(source, temporary):
    if source in FILES:
        truth = json.loads(FILES[source].read_text())
        assert truth["format_version"] == record.FORMAT_VERSION
        assert truth["machine"]["gpus"] or truth["machine"]["macos"]
        return truth
    return record.Recorder(PYTHON, temporary.mktemp(source), seconds=3600).everything(source)


@pytest.fixture(params=[*FILES, "cuda", "mps", pytest.param("cpu", marks=slow)])
def truth(request, tmp_path_factory):
    """The CPU proves the machinery, and nothing about a GPU."""
    if request.param not in FILES:
        need(request.param)
    if request.param not in TRUTHS:
        TRUTHS[request.param] = truth_of(request.param, tmp_path_factory)
    return TRUTHS[request.param]


@pytest.fixture
def twin(truth):
    return twin_of(truth["machine"])


def part(holder, name):
    if not holder.get(name, {}).get("outcomes"):
        pytest.skip(f"{name} was not recorded")
    return holder[name]


def assert_alike(twin, folder, recorded):
    found = replay.differences(twin, folder, recorded)
    assert set(found) == BLIND.get(twin.kind, set()) & set(recorded["outcomes"]), found


def outcome(truth, name, variant):
    return part(truth, name)["outcomes"].get(variant) or pytest.skip(f"{variant} was not recorded")


@pytest.mark.parametrize("name", [*GROUPS, *CUDA_GROUPS])
def test_the_rehearsal_says_what_the_device_did(truth, twin, tmp_path, name):
    assert_alike(twin, tmp_path, part(truth["groups"], name))


@slow
@pytest.mark.parametrize("name", SWEEPS)
def test_it_does_so_for_torchs_own_samples(truth, twin, tmp_path, name):
    if twin.environment.torch.minor != twin.target.torch.minor:
        pytest.skip(f"the samples are those of torch {twin.target.torch.minor}")
    assert_alike(twin, tmp_path, part(truth["sweeps"], name))


@pytest.mark.parametrize("name", crashes.CAUSES)
def test_a_real_log_is_explained(truth, name):
    found = findings(outcome(truth, "crashes", name)["error"])
    assert (found[0].rule if found else None) == crashes.CAUSES[name]


@pytest.mark.parametrize("name", [*GROUPS, *CUDA_GROUPS])
def test_a_handler_catches_what_it_did_there(truth, twin, tmp_path, name):
    assert replay.other_exceptions(twin, tmp_path, part(truth["groups"], name)) == {}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_fails_exactly_where_the_rehearsal_says(truth, twin, tmp_path, name):
    program = part(truth["programs"], name)
    (path := tmp_path / "train.py").write_text(program["source"])
    for variant, real in program["outcomes"].items():
        expected = {program["rule"]} if "error" in real else set()
        assert twin.errors(replay.rehearsed(twin, path, variant)) == expected, real


@slow
@pytest.mark.parametrize(
    ("name", "variant"),
    [*(("peaks", sizes) for sizes in HUNGRY_SIZES), *(("jobs", job) for job in jobs.VARIANTS)],
)
def test_peak_memory(truth, twin, tmp_path, name, variant):
    ending = outcome(truth, name, variant)
    [real] = ending.get("results") or pytest.skip(f"it did not run there: {ending}")
    (path := tmp_path / "train.py").write_text(truth[name]["source"])
    trace = replay.rehearsed(twin, path, *variant.split())
    counted = [trace.peak_memory_bytes, fullest(twin.target, trace).use.reserved]
    measured = list(map(int, real.split()))
    assert counted[: len(measured)] == pytest.approx(measured, rel=0.15)


def test_a_limit_on_sizes_holds_where_its_row_says(truth, twin):
    """By the table alone, since a rehearsal would allocate whatever it does not refuse."""
    outcomes = part(truth, "large")["outcomes"]
    listed = {row.id for row in backend_of(twin.target).limits(twin.target)}
    claimed = {code for name, (code, _) in PAIRS.items() if name in listed and code in outcomes}
    assert {code for code, real in outcomes.items() if "error" in real} == claimed


def test_the_op_table_is_what_the_dispatcher_holds(truth, twin):
    has_kernel, build = truth["machine"]["kernels"], twin.target.torch
    statuses = {name: mps_ops.status(name, build) for name in table("mps_ops")["ops"]}
    native = {name for name, status in statuses.items() if status == NATIVE}
    assert {name for name in native if not name.startswith("sparse:")} <= set(has_kernel)
    assert len(native) > 500
    if twin.kind == "mps":
        missing = {name for name, status in statuses.items() if status == MISSING}
        assert {name for name in native if has_kernel.get(name) is False} == set()
        assert {name for name in missing if has_kernel.get(name)} == set()


def test_the_gpu_and_the_build_are_listed_as_they_are(truth, twin):
    if not truth["machine"]["gpus"]:
        pytest.skip("it has no NVIDIA GPU")
    card, listed, build = truth["machine"]["gpus"][0], truth["machine"]["arches"], twin.target.torch
    capability = tuple(card["capability"])
    # A kernel has run, or nothing would have been recorded.
    runs = arches.runs_as_cubin(listed, capability, build.cuda)
    assert runs or arches.runs_as_ptx(listed, capability)
    if known := gpus.find_gpu(gpus.alias_of(card["name"]) or card["name"]):
        assert known.capability == capability
    official = builds.cuda_build(build.release, builds.LINUX, build.variant)
    if official and official.verified and truth["machine"]["system"] == "Linux":
        assert set(official.arches) == set(listed)
