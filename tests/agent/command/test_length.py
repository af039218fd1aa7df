from tests.support.commands import command_trace, write_program
from tests.support.rehearsal import judged, located, marked

ENDLESS = """
model = nn.Linear(2, 2).to(device)
while True:
    step(model, model(torch.ones(2, device=device)).sum())
"""


def test_loaders_are_cut_so_that_evaluation_and_the_save_are_reached(tmp_path):
    source = """
    model, rows = nn.Linear(2, 2).to(device), torch.ones(1, 2).expand(10**6, 2)
    assert sum(1 for _ in DataLoader(rows[:100])) == 100
    for epoch in range(1000):
        for batch in DataLoader(rows):
            step(model.train(), model(batch.to(device)).sum())
        with torch.no_grad():
            for batch in DataLoader(rows):
                model.eval()(batch.to(device)).numpy()  # -> numpy-on-device
        torch.save(model.state_dict(), "last.pt")
    """
    path = write_program(tmp_path, source)
    trace = command_trace(path, "a100")
    assert (trace.steps, trace.phases) == (8, ("forward", "backward", "optimizer", "eval", "save"))
    assert located(judged(trace, "a100")) == marked(path)
    assert [entry.name for entry in tmp_path.iterdir()] == ["train.py"]


def test_a_loop_with_no_end_stops_at_the_steps_asked_for(tmp_path):
    trace = command_trace(write_program(tmp_path, ENDLESS), "mps", steps=3)
    assert (trace.steps, judged(trace).verdict) == (3, "pass")


def test_findings_survive_a_program_that_swallows_errors_and_dies(tmp_path):
    source = """
    def fault():
        torch.ones(2, device=device).double()  # -> dtype-unsupported
    try:
        fault()
    except Exception:
        pass
    os.abort()
    """
    path = write_program(tmp_path, source)
    report = judged(command_trace(path, "mps"))
    assert located(report) == marked(path)
    assert report.trace.failure.stage == "command"
