from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchdoctor.collect.machine.torch_files import read_build
from torchdoctor.facts import TorchBuild
from torchdoctor.knowledge import arches, builds, mps_ops, table
from torchdoctor.knowledge import torch_sources as sources


@pytest.mark.parametrize(
    ("arch", "gpu", "runs"),
    [
        ("sm_80", (8, 6), True),
        ("sm_86", (8, 0), False),
        ("sm_70", (8, 0), False),
        ("sm_100", (12, 0), False),
        ("sm_90a", (9, 0), True),
        ("sm_100a", (10, 3), False),
        ("sm_100f", (10, 3), True),
        ("sm_80", (8, 7), False),
        ("sm_87", (8, 9), False),
        ("sm_101", (11, 0), True),
        ("compute_70", (12, 0), True),
        ("compute_90", (8, 9), False),
        ("compute_90a", (10, 0), False),
        ("gfx90a", (9, 0), False),
    ],
)
def test_nvidias_rules(arch, gpu, runs):
    assert (arches.runs_as_cubin([arch], gpu, "12.8") or arches.runs_as_ptx([arch], gpu)) == runs


def test_orin_takes_desktop_code_from_cuda_13_2():
    assert arches.runs_as_cubin(["sm_80"], (8, 7), "13.2")


@given(st.tuples(st.integers(3, 12), st.integers(0, 9)))
def test_a_gpu_runs_its_own_code_and_none_that_is_newer(gpu):
    assert arches.runs_as_cubin([arches.arch_name(gpu)], gpu)
    assert not arches.runs_as_cubin([f"sm_{gpu[0] + 2}0"], gpu)


def test_arches_are_read_from_nvcc_flags():
    flags = "-gencode;arch=compute_80,code=sm_80;-gencode;arch=compute_90,code=[sm_90a,compute_90]"
    assert sources.compiled_arches(flags) == ("sm_80", "sm_90a", "compute_90")


def test_the_op_table_agrees_with_the_installed_torch():
    folder = Path(find_spec("torch").origin).parent
    build = read_build(folder, None)
    text = (folder.parent / sources.NATIVE_FUNCTIONS).read_text(encoding="utf-8")
    own = sources.mps_statuses(sources.op_entries(text))
    differing = {name for name, status in own.items() if mps_ops.status(name, build) != status}
    assert len(own) > 2000
    assert all(mps_ops.status(name, build) in "FPN" for name in differing)
    assert len(differing) < 40


@pytest.mark.parametrize(
    ("op", "release", "status"),
    [
        ("native_group_norm_backward", "2.12.1", sources.PYTHON),
        ("linalg_lu_solve", "2.10.0", sources.PYTHON),
        ("im2col", "2.5.1", sources.FALLBACK),
        ("bitwise_and.Tensor", "2.0.1", sources.NATIVE),
        ("all.dims", "2.2.2", sources.EXPLICIT),
        ("tril_indices", "2.6.0.dev20241112+cpu", sources.NATIVE),
    ],
)
def test_registrations_that_the_yaml_does_not_show(op, release, status):
    assert mps_ops.status(op, TorchBuild(release)) == status


def test_the_tables_end_at_the_same_release():
    assert TorchBuild(str(builds.releases()[-1])).minor == mps_ops.versions()[-1]
    assert all(builds.cuda_build(release, "linux-x86_64").arches for release in builds.releases())


def test_every_fact_names_its_source():
    assert all(row["evidence"] for row in table("mps_limits")["limits"])
    assert all(row["source"].startswith("https://") for row in table("version_pairs")["pairs"])
    assert all(row["source"] in table("builds")["sources"] for row in table("builds")["variants"])
