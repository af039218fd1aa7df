from torchdoctor.collect.log import read_log
from torchdoctor.collect.log.machine import machine_of


def test_a_log_s_lists_are_not_used_where_they_disagree(tmp_path):
    (tmp_path / "log.txt").write_text("numpy==1.26.4\ndiffusers==0.24.0\ndiffusers==0.25.0\n")
    machine = machine_of(read_log(str(tmp_path / "log.txt")), None, {})
    assert not machine.packages
    assert machine.assumptions == (
        "The log gives diffusers twice, as '0.24.0' and '0.25.0', so its lists are not used.",
    )
