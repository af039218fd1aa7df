import os

import pytest

from tests.support.commands import command_trace, write_program
from tests.support.rehearsal import judged, located, marked

pytestmark = pytest.mark.skipif(os.name == "nt", reason="carries on by forking")
UNPICKLABLE = """
class Config:
    def __init__(self): self.options = {}
    def __getattr__(self, name): return self.options[name]  # -> worker-unpicklable
class Rows(Dataset):
    def __init__(self, **parts): vars(self).update(parts)
    def __len__(self): return 2
    def __getitem__(self, index): return torch.ones(2)
if __name__ == "__main__":
    class Late(Rows): pass  # -> worker-unpicklable
    double = lambda x: 2 * x  # -> worker-unpicklable
    train()
    list(DataLoader(Rows(config=Config()), num_workers=1))
    list(DataLoader(Rows(steps=[abs, double]), num_workers=1))
    list(DataLoader(Rows(file=open(__file__)), num_workers=1))  # -> worker-unpicklable
    list(DataLoader(Late(), num_workers=1))
    list(DataLoader(Rows(table=torch.ones(3)), num_workers=2, pin_memory=True))
"""


def test_what_cannot_be_pickled_is_named_where_workers_are_spawned(tmp_path):
    path = write_program(tmp_path, UNPICKLABLE)
    report = judged(command_trace(path, "mps"))
    assert located(report) == marked(path)
    paths = [finding.evidence["path"] for finding in report.findings]
    assert paths == ["dataset.config", "dataset.steps[1]", "dataset.file", "dataset"]
    assert report.trace.failure is None
    assert judged(command_trace(path, "a100"), "a100").verdict == "pass"


def test_a_data_set_does_not_inherit_the_line_of_a_dead_one_at_its_address(tmp_path):
    source = """
    class Rows(Dataset):
        __len__ = __getitem__ = lambda *_: 1
    if __name__ == "__main__":
        train()
        loaders = [DataLoader(Rows()) for _ in range(500)]
        dead = {id(loader.dataset) for loader in loaders}
        del loaders
        rows = next(rows for rows in [Rows() for _ in range(5000)] if id(rows) in dead)
        rows.file = open(__file__)
        list(DataLoader(rows, num_workers=1))  # -> worker-unpicklable
    """
    path = write_program(tmp_path, source)
    assert located(judged(command_trace(path, "mps"))) == marked(path)


def test_a_missing_main_guard(tmp_path):
    source = """
    def main():
        train(), list(DataLoader(torch.ones(2, 2), num_workers=1))
    main()  # -> main-guard-missing
    """
    path = write_program(tmp_path, source)
    report = judged(command_trace(path, "mps"))
    assert (located(report), report.trace.failure) == (marked(path), None)


ON_DEVICE = """
class Rows(Dataset):
    def __len__(self): return 4
    def __getitem__(self, index):
        return torch.ones(2).to(device)  # -> accelerator-in-worker
if __name__ == "__main__":
    model = nn.Linear(2, 2).to(device)
    for batch in DataLoader(Rows(), 2, num_workers=1, multiprocessing_context=(sys.argv[1:] or [None])[0]):
        step(model, model(batch).sum())
"""


@pytest.mark.slow
def test_a_data_set_on_the_device(tmp_path):
    source = """
    if __name__ == "__main__":
        model, rows = nn.Linear(2, 2).to(device), torch.ones(4, 2).to(device)
        for batch in DataLoader(rows, 2, num_workers=1, multiprocessing_context="spawn"):  # -> accelerator-in-worker
            step(model, model(batch).sum())
    """
    path = write_program(tmp_path, source)
    report = judged(command_trace(path, "mps"))
    assert (located(report), report.trace.failure) == (marked(path), None)
    assert judged(command_trace(path, "a100"), "a100").verdict == "pass"


@pytest.mark.parametrize(
    ("device", "args", "fails"),
    [("a100", ["fork"], True), ("mps", [], True), ("a100", ["spawn"], False)],
)
def test_the_accelerator_in_a_worker(tmp_path, device, args, fails):
    path = write_program(tmp_path, ON_DEVICE)
    report = judged(command_trace(path, device, *args), device)
    assert (located(report), report.trace.steps) == (marked(path) * fails, 2)
