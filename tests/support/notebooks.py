"""Notebooks to rehearse, whichever program runs them."""

import json
import textwrap

from tests.support.commands import HEADER

# Each line that ends in `# -> rule` must be found, and no other.
TOUR = [
    "%load_ext autoreload\n%autoreload 2\n%matplotlib inline\n" + HEADER,
    """
    try:
        import no_such_package
    except ImportError:
        !{sys.executable} -m pip --quiet install "no-such-package; os_name=='x'" && echo fine > /dev/null
    %pip install -q no-such-package
    %conda install -y no-such-package
    """,
    "%%bash\nset -e\nsudo apt-get install -y \\\n  no-such-package\necho fine",
    """
    word, count = "two", 7
    lines = !echo {word} $count \\
        {{braces}}
    assert lines == ["two 7 {braces}"] and lines.s == lines[0], lines
    rest = (count
        % 4)
    text = '''
    !kept
    '''
    assert (rest, text.strip()) == (3, "!kept")
    torch.ones(1, device=device).numpy()  # -> numpy-on-device
    """,
    "!mkdir -p made/here\n%cd made\n%env SETTING=on\nassert os.listdir() == ['here'] and os.environ['SETTING'] == 'on'",
    "%%writefile helper.py\nimport torch\n\ndef read(x):\n    return x.numpy()  # -> numpy-on-device",
    "%%writefile script.py\nimport sys\nif __name__ == '__main__': given = sys.argv[1:]",
    "%run script.py --flag {word}\nassert given == ['--flag', 'two']\nimport helper\nhelper.read(torch.ones(1, device=device))",
    """
    %%time

    def later(x):
        return x.abs().numpy()  # -> numpy-on-device
    train()
    """,
    "%%time\nlater(torch.ones(1, device=device))",
    "%%timeit -n 1000\ncount = 0\nlines.append(1)",
    """
    %timeit -n1000 -r 3 lines.append(2)
    assert (count, lines[1:]) == (7, [1, 2])
    def timed(local):
        %time torch.full([local], 1, device=device).numpy()  # -> numpy-on-device
    timed(2)
    """,
    "%%capture caught\nprint('quiet')",
    """
    import asyncio
    from IPython.display import HTML, clear_output
    await asyncio.sleep(0)
    clear_output(wait=True), display(HTML("<b>bold</b>"))
    assert caught.stdout == "quiet\\n"
    try:
        torch.ones(2, device=device).numpy()
    except TypeError:
        fallen_back = True
    """,
    {"source": "1 / 0", "metadata": {"tags": ["raises-exception"]}},
    {"source": "raise SystemExit('skipped')", "metadata": {"tags": ["skip-execution"]}},
    "pwd",
    "%%script false --no-raise-error\nnever run",
    """
    class Rows(Dataset):  # -> worker-unpicklable
        def __len__(self): return 2
        def __getitem__(self, index): return torch.ones(2)
    """,
    "rows = list(DataLoader(Rows(), num_workers=1))",
    "def fail():\n    return {}['key']  # crashes",
    "%%time\nfail()",
    "torch.zeros(1, device=device).numpy()",
]


def notebook(*cells):
    """Of format 4, below a title. A cell is its source, or its fields."""
    title = {"cell_type": "markdown", "id": "title", "metadata": {}, "source": ["# Title"]}
    made = [title]
    for index, cell in enumerate(cells):
        fields = {"source": cell} if isinstance(cell, str) else dict(cell)
        source = textwrap.dedent(fields.pop("source")).lstrip("\n").splitlines(keepends=True)
        usual = {"cell_type": "code", "id": f"c{index}", "metadata": {}, "execution_count": None}
        made.append({**usual, "outputs": [], "source": source, **fields})
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {"cells": made, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}


def write_notebook(path, *cells):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(notebook(*cells), indent=1))
    return path


def lines_with(path, mark):
    return [at for at, line in enumerate(path.read_text().splitlines(), 1) if mark in line]


def assert_toured(report, path):
    """What any way of running TOUR for a Mac must report."""
    found = {
        (f["rule"], f["location"]["line"]) for f in report["findings"] if f["severity"] == "error"
    }
    rules = ("numpy-on-device", "worker-unpicklable")
    assert found == {(rule, line) for rule in rules for line in lines_with(path, f"-> {rule}")}
    places = [at for f in report["findings"] for at in (f["location"], *f["related"]) if at]
    assert {place["file"].rpartition("/")[2] for place in places} == {path.name}
    [caught] = [f for f in report["findings"] if f["severity"] == "warning"]
    assert (caught["evidence"]["cell"], caught["evidence"]["cell_line"]) == (15, 7)
    skipped = " ".join(skip["reason"] for skip in report["skipped"])
    for command in ("pip --quiet install", "`pip install -q", "`conda install", "apt-get install"):
        assert command in skipped
    [crash] = lines_with(path, "# crashes")
    assert f"{path.name}:{crash} (cell " in skipped
    place = {"file": report["findings"][0]["location"]["file"], "line": crash}
    assert report["stopped"] == {
        "cause": "program",
        "message": "KeyError: 'key'",
        "location": place,
    }
