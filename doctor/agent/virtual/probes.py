"""Turns a fault into torch's own error, where the program can observe that."""

from __future__ import annotations

import copy
import functools
import linecache

from .. import sites
from ..protocol.base import Frame, Site
from ..protocol.handlers import GOES_ON, Response, responses
from ..suite import SUITE


def raise_if_probing(site: Site, error: Exception) -> None:
    """Raises in a test, and under a handler that expects this error or has a fallback for it.

    Anywhere else it returns, and the fault is to be repaired, so that one run shows every fault.
    `site` is that of the fault's event.
    """
    response, frame = response_to(error)
    if SUITE.in_test or response in GOES_ON:
        is_librarys = frame is not None and not frame.user and response in GOES_ON
        SUITE.note_raised(site, error, expected=response == "expects" or is_librarys)
        raise unheld(error)


def unheld(error: Exception) -> Exception:
    """A copy of a new error, to raise.

    One that a frame of ours holds would form a cycle with its traceback, and keep the tensors of
    every caller until a collection.
    """
    return error if error.__traceback__ else copy.copy(error)


def response_to(error: BaseException) -> tuple[Response | None, Frame | None]:
    """That of the handler which would take it now. In backward, a fault's site is elsewhere."""
    kinds = {kind.__name__ for kind in type(error).__mro__}
    met = responses(sites.here(), _source_of, str(error))
    return next(((response, frame) for name, response, frame in met if name in kinds), (None, None))


@functools.lru_cache(maxsize=None)
def _source_of(file: str) -> str:
    return "".join(linecache.getlines(file))
