"""What a notebook holds, and the events that tie running code to its cells."""

from __future__ import annotations

from typing import Any, NamedTuple

from .base import Event


class NotebookRead(Event):
    """Its cells may run next, in this process or in a kernel."""

    path: str


class CellCode(Event):
    """Python that came from a cell. A kernel knows the cell's text, and not its notebook."""

    name: str  # the file name that its frames have
    source: str  # as it stands in the cell
    code: str  # with the magics turned into Python
    nested: bool  # another cell is running, as for the body of %%time
    first_line: int = 1  # more where %%writefile appends


class Cell(NamedTuple):
    number: int  # from 1, among cells of every kind
    pieces: list[Any]  # the strings of the JSON, as they were decoded
    tags: list[str]
    saved_error: str | None  # the exception in its saved output

    @property
    def source(self) -> str:
        return "".join(self.pieces).replace("\r\n", "\n")

    @property
    def may_raise(self) -> bool:
        return "raises-exception" in self.tags


class OtherLanguage(ValueError):
    """A notebook that holds no Python."""


def code_cells(notebook: Any) -> list[Cell]:
    """Of a decoded notebook of format 3 or 4. A ValueError says what is wrong with it."""
    try:
        about = notebook.get("metadata") or {}
        kernel, info = about.get("kernelspec") or {}, about.get("language_info") or {}
        language = kernel.get("language") or info.get("name") or about.get("language") or "python"
        if "python" not in language.lower():
            raise OtherLanguage(f"its kernel runs {language}, and not Python")
        sheets = [notebook] if "cells" in notebook else notebook["worksheets"]
        cells = enumerate((cell for sheet in sheets for cell in sheet["cells"]), 1)
        return [_cell(number, cell) for number, cell in cells if cell["cell_type"] == "code"]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("it is not a notebook of format 3 or 4") from None


def _cell(number: int, cell: Any) -> Cell:
    source = cell["source"] if "source" in cell else cell["input"]
    pieces = source if isinstance(source, list) else [source]
    if not all(isinstance(piece, str) for piece in pieces):
        raise TypeError
    errors = (output.get("ename") for output in cell.get("outputs") or ())
    tags = list((cell.get("metadata") or {}).get("tags") or ())
    return Cell(number, pieces, tags, next(filter(None, errors), None))
