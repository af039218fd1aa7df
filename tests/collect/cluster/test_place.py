import pytest

from tests.support.cli import torchdoctor
from torchdoctor.base.errors import UsageError
from torchdoctor.collect.cluster.place import Place, first_host, read_place

TORCHRUN = dict(RANK="5", WORLD_SIZE="8", LOCAL_RANK="1", MASTER_ADDR="head", MASTER_PORT="29500")
SRUN = dict(SLURM_PROCID="1", SLURM_NTASKS="2", SLURM_JOB_NODELIST="gpu[07-08]", SLURM_JOB_ID="9")


def test_torchrun_outranks_the_srun_that_started_it():
    assert read_place(SRUN | TORCHRUN) == Place(5, 8, 1, "head", 29500)


def test_sruns_ranks_agree_on_a_port_that_another_job_does_not_use():
    one, other = read_place(SRUN), read_place(SRUN | dict(SLURM_PROCID="0"))
    assert (one.rank, one.size, one.address, one.port) == (1, 2, "gpu07", other.port)
    assert read_place(SRUN | dict(SLURM_JOB_ID="10")).port != one.port


def test_a_step_outranks_its_job():
    place = read_place(SRUN | dict(SLURM_STEP_NUM_TASKS="4", SLURM_STEP_NODELIST="gpu08"))
    assert (place.size, place.address) == (4, "gpu08")


@pytest.mark.parametrize(
    ("hosts", "first"),
    [("a", "a"), ("a,b[1-2]", "a"), ("n[007,009-011],m1", "n007"), ("r[1-2]n[03-04]-ib", "r1n03-ib")],
)  # fmt: skip
def test_slurms_lists_of_hosts(hosts, first):
    assert first_host(hosts) == first


@pytest.mark.parametrize(
    ("name", "value"),
    [("RANK", "8"), ("RANK", "-1"), ("WORLD_SIZE", "two"), ("MASTER_PORT", "70000"), ("MASTER_PORT", ""), ("MASTER_ADDR", "")],
)  # fmt: skip
def test_a_bad_variable_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        read_place(TORCHRUN | {name: value})


@pytest.mark.parametrize(("flags", "word"), [((), "torchrun"), (("--env", "m.json"), "--env")])
def test_wrong_usage(flags, word):
    done = torchdoctor("cluster", *flags, env=dict(RANK="", SLURM_PROCID=""))
    assert (done.returncode, done.stdout) == (2, "")
    assert word in done.stderr
