"""A notebook, whose cells the agent runs in the examined interpreter."""

import os
from pathlib import Path

from ....agent.protocol.carriers import PYTHON
from ....base.errors import UsageError
from ...processes.notebook_cells import read_cells
from ..launch import Launch


def prepare(words: tuple[str, ...]) -> Launch | None:
    """Takes a first word that ends in .ipynb."""
    name, *more = words
    if PYTHON.fullmatch(Path(name).name) and more and more[0].lower().endswith(".ipynb"):
        raise UsageError(f"Python cannot run a notebook. Name '{more[0]}' alone after the --.")
    if not name.lower().endswith(".ipynb"):
        return None
    if more:
        raise UsageError(f"A notebook takes no arguments, and '{more[0]}' follows '{name}'.")
    try:
        cells = read_cells(name)
    except ValueError as error:
        raise UsageError(f"Cannot run '{name}': {error}.") from error
    if not cells:
        raise UsageError(f"Cannot run '{name}': it has no code cells.")
    arguments = ("-m", "_torchdoctor_agent.notebook", os.path.abspath(name))
    return Launch(arguments, {"MPLBACKEND": "agg"}, for_python=True)
