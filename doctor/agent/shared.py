"""What the parts that read or time a program's code have in common."""

import time
from typing import Any, Callable

# This thread's CPU time, which other work does not stretch. A Mac has it from Python 3.10.
cpu_time: Callable[[], float] = getattr(time, "thread_time", time.process_time)


def name_of(node: Any) -> str:
    """The last word of a syntax tree's name or attribute, and nothing for any other node."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
