"""Lets the agent into this interpreter where a command has replaced PYTHONPATH.

Python imports `encodings` before all else, and looks for its bytecode under PYTHONPYCACHEPREFIX.
This script puts there, in the tool's temporary folder, code that leads to our sitecustomize and
then loads the real module. Only the interpreter itself can write its own bytecode.
"""

import contextlib
import encodings
import marshal
import os
import sys
from importlib.util import MAGIC_NUMBER, cache_from_source

_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)  # PEP 552: not to be compared with its source
_CODE = """
def _enter():
    import sys

    sys.pycache_prefix, sys.dont_write_bytecode = None, True

    def at_first_line(event, _):
        if event.startswith("cpython.run_") and "_torchdoctor_agent" not in sys.modules:
            sys.path.insert(0, {startup!r})
            import sitecustomize

    if sys.flags.no_site:
        sys.addaudithook(at_first_line)
    else:
        sys.path.insert(0, {startup!r})
    del globals()["_enter"]
    return __loader__.get_code(__name__)

exec(_enter())
"""


def prepare(bytecode: str) -> None:
    """Writes it under this folder, for each level of -O."""
    source = _CODE.format(
        startup=os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    )
    data = MAGIC_NUMBER + _UNCHECKED + marshal.dumps(compile(source, "<torchdoctor>", "exec"))
    before, sys.pycache_prefix = sys.pycache_prefix, bytecode
    with contextlib.suppress(OSError, AttributeError):  # the tool notices a process that it misses
        for level in ("", "1", "2"):
            path = cache_from_source(encodings.__file__, optimization=level)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(partial := f"{path}.{os.getpid()}", "wb") as file:
                file.write(data)
            os.replace(partial, path)
    sys.pycache_prefix = before


if __name__ == "__main__":
    prepare(sys.argv[1])
