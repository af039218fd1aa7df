"""A file's syntax tree, with what holds throughout it."""

import ast
import os
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from ...facts.source import CellLine
from .survey import Survey

_LARGEST_MIB = 200  # a notebook keeps its pictures


class Parsed(NamedTuple):
    file: str
    tree: ast.Module
    survey: Survey
    code: Sequence[str]
    cells: Sequence[CellLine] = ()
    problems: Sequence[str] = ()  # of single cells


def parse(file: str) -> Parsed:
    """Raises what reading or parsing does."""
    if os.path.exists(file) and not os.path.isfile(file):
        raise ValueError("it is not a plain file")
    if os.path.getsize(file) > _LARGEST_MIB * 2**20:
        raise ValueError(f"it is larger than the limit of {_LARGEST_MIB} MiB")
    data = Path(file).read_bytes()
    if file.lower().endswith(".ipynb"):
        from .notebook import Notebook

        book = Notebook(data)
        survey = Survey(book.tree, file)
        return Parsed(file, book.tree, survey, book.code, book.places, book.problems)
    text = decode_source(data)
    tree = ast.parse(text)
    return Parsed(file, tree, Survey(tree, file), text.split("\n"))
