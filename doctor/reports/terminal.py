"""Writes styled lines. A pipe gets plain ones, without the cost of importing rich."""

import os
import sys
import textwrap
from functools import partial
from typing import TYPE_CHECKING, TextIO

from ..base.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

LABEL_WIDTH, _NARROWEST, _WIDEST = 15, 50, 110
_wrap = partial(textwrap.wrap, break_long_words=False, break_on_hyphens=False)


def terminal(stderr: bool = False) -> "Console | None":
    """None for a pipe, unless a variable asks for colour there."""
    stream = sys.stderr if stderr else sys.stdout
    if not (stream.isatty() or any(map(os.environ.get, ("FORCE_COLOR", "TTY_COMPATIBLE")))):
        return None
    from rich.console import Console

    # rich keeps bold and dim under NO_COLOR, where people expect no escape codes at all.
    plain = bool(os.environ.get("NO_COLOR"))
    console = Console(stderr=stderr, color_system=None if plain else "auto", highlight=False)
    return console if console.is_terminal else None


class Page:
    def __init__(self, stream: TextIO, console: "Console | None" = None) -> None:
        self._stream, self._console = stream, console
        self._width = max(min(console.width, _WIDEST), _NARROWEST) if console else None

    def line(self, *parts: tuple[str, str]) -> None:
        encoding = self._stream.encoding or "utf-8"
        safe = [
            (printable(words).encode(encoding, "replace").decode(encoding), style)
            for words, style in parts
        ]
        if self._console is None:
            self._stream.write("".join(words for words, _ in safe) + "\n")
            return
        from rich.text import Text

        self._console.print(Text.assemble(*safe), soft_wrap=True)

    def prose(self, label: str, label_style: str, words: str, style: str = "") -> None:
        """Wrapped for a terminal, and left whole for a pipe, where it may be searched."""
        text, indent = label + printable(words), " " * min(len(label), LABEL_WIDTH)
        first, *rest = _wrap(text, self._width, subsequent_indent=indent) if self._width else [text]
        self.line((first[: len(label)], label_style), (first[len(label) :], style))
        for line in rest:
            self.line((line, style))

    def row(self, label: str, words: str, style: str = "dim") -> None:
        self.prose(f"  {label} ".ljust(LABEL_WIDTH), style, words)

    def title(self, words: str) -> None:
        self.line()
        self.line((words, "bold"))

    def code(self, text: str, style: str) -> None:
        for line in text.splitlines():
            self.line((" " * 8 + line, style))
