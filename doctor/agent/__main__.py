"""Started as a script, so that nothing of the tool's site-packages is on the path."""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(folder):
        del sys.path[0]

    import importlib.util

    # A name that no user's module has.
    name = "_torchdoctor_agent"
    spec = importlib.util.spec_from_file_location(
        name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
    )
    assert spec and spec.loader
    if name not in sys.modules:
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    if __name__ == "__main__":  # and not a spawned worker, or a command's start-up
        importlib.import_module(name + ".tasks").main(*sys.argv[1:])


_start()
