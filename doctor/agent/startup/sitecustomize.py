"""Python imports this at start-up, in every process of a rehearsed command.

Its folder is on PYTHONPATH, and so holds nothing else.
"""

import os
import sys


def _start() -> None:
    # Bytecode is looked for in the tool's folder, unless the second way in has undone that.
    folder, prefix = os.environ.get("TORCHDOCTOR_REQUEST"), getattr(sys, "pycache_prefix", None)
    bytecode = folder and os.path.join(folder, "bytecode")
    if prefix in (None, bytecode):
        sys.pycache_prefix = os.environ.get("TORCHDOCTOR_PYCACHEPREFIX") or None

    import importlib.util
    import runpy
    from importlib.machinery import PathFinder

    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if sys.version_info >= (3, 8) and bytecode:  # a command can start any Python
        runpy.run_path(os.path.join(os.path.dirname(here), "__main__.py"))
        if prefix == bytecode and os.path.isdir(bytecode):  # not the examined interpreter
            importlib.import_module("_torchdoctor_agent.second_way").prepare(bytecode)
        importlib.import_module("_torchdoctor_agent.children").install(bytecode)
        importlib.import_module("_torchdoctor_agent.command.session").start()
    # Debian and others have one of their own, and so may the project.
    hidden = None if sys.flags.no_site else PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        sys.modules["sitecustomize"] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules["sitecustomize"])


_start()
