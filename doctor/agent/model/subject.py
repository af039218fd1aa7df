"""A model that is ready to rehearse, with what is known of its inputs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Callable


@dataclass
class Subject:
    model: Any
    examples: dict[str, Any] = field(default_factory=dict)  # by parameter of forward
    # The rest comes from a script.
    passed: tuple[str, ...] = ()  # parameters that it gave a value which is not known
    left_out: tuple[str, ...] = ()  # those that it does without
    doubtful: bool = False  # sizes may not be the project's own, and guesses may do better
    place: Callable[[str, Any], Any] | None = None  # copies an example to where it belongs
