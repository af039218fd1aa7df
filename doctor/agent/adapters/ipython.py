"""Cells count as the user's code under ipython, and in the kernel of nbconvert or papermill."""

import os
import sys
from typing import Any

from ..adapter import Adapter, Context
from ..hooks import around
from ..stops import report_failure


def _fit_shells(module: Any, context: Context) -> None:
    from ..notebook import real_shell

    def on_error(error: BaseException) -> None:
        if not isinstance(error, SystemExit) or error.code:
            report_failure(context.events, error, "command")

    real_shell.announce_cells(module.CachingCompiler, context.events)
    # Which of the two reads a script depends on the release.
    for reader in filter(None, (module, sys.modules.get("IPython.utils.py3compat"))):
        real_shell.compile_scripts(reader)

    @around(module.InteractiveShell, "init_magics")
    def init_magics(original: Any, shell: Any, /) -> None:
        original(shell)
        real_shell.fit(shell, context.events, on_error)

    @around(module.InteractiveShell, "init_history")
    def init_history(original: Any, shell: Any, /) -> None:
        shell.config.HistoryManager.hist_file = ":memory:"  # and not the user's database
        original(shell)


def _finish_first(module: Any, context: Context) -> None:
    """A client kills a kernel that is slow to exit, which is no crash."""

    @around(module.IPythonKernel, "do_shutdown")
    def shut_down(original: Any, /, *args: Any, **options: Any) -> Any:
        if context.progress:
            context.progress.finish()
        return original(*args, **options)


def _noting_notebooks(name: str, keyword: str) -> Any:
    """For a function that reads a notebook from a path or an open file."""

    def install(module: Any, context: Context) -> None:
        from ..protocol.notebooks import NotebookRead

        @around(module, name)
        def read(original: Any, /, *args: Any, **options: Any) -> Any:
            file = args[0] if args else options.get(keyword)
            path = file if isinstance(file, os.PathLike) else getattr(file, "name", file)
            if isinstance(path, (str, os.PathLike)):
                context.emit(NotebookRead(os.path.abspath(path)))
            return original(*args, **options)

    return install


ADAPTERS = [
    Adapter("IPython.core.interactiveshell", _fit_shells),
    Adapter("ipykernel.ipkernel", _finish_first),
    Adapter("nbformat", _noting_notebooks("read", "fp")),
    Adapter("papermill.iorw", _noting_notebooks("load_notebook_node", "notebook_path")),
]
