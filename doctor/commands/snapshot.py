"""`snapshot`: this machine as a file."""

from ..collect.recorded.snapshot import write_snapshot
from .examine import examine
from .request import Progress, Request


def snapshot(request: Request, progress: Progress) -> str:
    """With nothing that tells whose it is."""
    return write_snapshot(examine(request, request.python, (), progress))
