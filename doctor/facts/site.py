"""Places in running code."""

from dataclasses import dataclass

from ..agent.protocol.base import Frame as Frame
from ..agent.protocol.base import Site as Site


@dataclass(frozen=True)
class Failure:
    """Why a process did not get through its work."""

    stage: str
    message: str
    exception: str | None = None
    site: Site = Site()

    def __str__(self) -> str:
        return f"{self.exception}: {self.message}" if self.exception else self.message
