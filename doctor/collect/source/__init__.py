"""Reads Python files and notebooks into facts, and runs none of their code."""

import ast
import gc
import os
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import decode_source
from itertools import takewhile
from pathlib import Path

from ...facts.source import Source
from ...knowledge.mps_calls import spelling

_LARGEST_MIB = 200  # a notebook keeps its pictures
_DEEPEST = 4000


class Reader:
    """`watched` names the functions, layers and dtypes that some rule wants to hear of."""

    def __init__(self, watched: Collection[str] = ()) -> None:
        self._watched = frozenset(map(spelling, watched))

    def read(self, file: str) -> Source:
        try:
            with _room_to_work():
                return self._read(file)
        except SyntaxError as error:
            python = "{}.{}".format(*sys.version_info)
            where = f"line {error.lineno}: " if error.lineno else ""
            problem = f"{where}{error.msg} (read as Python {python})"
        except OSError as error:
            problem = error.strerror or str(error)
        except (ValueError, LookupError) as error:
            problem = str(error)
        except (RecursionError, MemoryError):
            problem = "it is nested too deeply"
        except Exception as error:  # one file must not cost the answer for the others
            problem = f"a fault of torchdoctor's ({type(error).__name__}: {error})"
        return Source(file, problems=(problem,))

    def _read(self, file: str) -> Source:
        from .devices import FALLBACK_SWITCH
        from .walker import Walker  # only a scan pays for it

        if os.path.exists(file) and not os.path.isfile(file):
            raise ValueError("it is not a plain file")
        if os.path.getsize(file) > _LARGEST_MIB * 2**20:
            raise ValueError(f"it is larger than the limit of {_LARGEST_MIB} MiB")
        data = Path(file).read_bytes()
        if file.lower().endswith(".ipynb"):
            from .notebook import Notebook

            book = Notebook(data)
            tree, code, cells, problems = book.tree, book.code, book.places, book.problems
        else:
            text = decode_source(data)
            tree, code, cells, problems = ast.parse(text), text.split("\n"), [], []
        walker = Walker(tree, bool(cells), lambda name: spelling(name) in self._watched)
        walker.run(_module_path(Path(file)))
        shown = {n for s in walker.sightings for n in (s.line, s.origin, s.details.get("top")) if n}
        return Source(
            file,
            tuple(walker.sightings),
            tuple(problems),
            {line: code[line - 1] for line in shown},
            tuple(cells),
            walker.start_method,
            FALLBACK_SWITCH in walker.survey.switched_on,
        )


def _module_path(file: Path) -> list[str]:
    packages = takewhile(lambda folder: os.path.exists(folder / "__init__.py"), file.parents)
    return [*reversed([folder.name for folder in packages]), file.stem]


@contextmanager
def _room_to_work() -> Iterator[None]:
    limit, was_collecting = sys.getrecursionlimit(), gc.isenabled()
    gc.disable()  # it would go over the growing tree again and again
    sys.setrecursionlimit(max(limit, _DEEPEST))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an invalid escape is a linter's business
            yield
    finally:
        sys.setrecursionlimit(limit)
        if was_collecting:
            gc.enable()
