"""Writes styled lines. A pipe gets plain ones, without the cost of importing rich."""

import os
import sys
import textwrap
from typing import TYPE_CHECKING, TextIO

from ..base.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

LABEL_WIDTH, _NARROWEST, _WIDEST = 15, 50, 110


def terminal(stderr: bool = False) -> "Console":
    from rich.console import Console

    # rich keeps bold and dim under NO_COLOR, where people expect no escape codes at all.
    plain = bool(os.environ.get("NO_COLOR"))
    return Console(stderr=stderr, color_system=None if plain else "auto", highlight=False)


def wants_style() -> bool:
    return sys.stdout.isatty() or any(map(os.environ.get, ("FORCE_COLOR", "TTY_COMPATIBLE")))


class Page:
    def __init__(self, stream: TextIO, console: "Console | None" = None) -> None:
        self._stream, self._console, self._width = stream, console, None
        if console and console.is_terminal:
            self._width = max(min(console.width, _WIDEST), _NARROWEST)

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

    def prose(
        self, label: str, label_style: str, words: str, style: str = "", indent: int = 0
    ) -> None:
        """Wrapped for a terminal, and left whole for a pipe, where it may be searched."""
        indent, words = indent or len(label), printable(words)
        lines = [label.ljust(indent) + words]
        if self._width:
            lines = textwrap.wrap(
                lines[0],
                self._width,
                subsequent_indent=" " * min(indent, LABEL_WIDTH),
                break_long_words=False,
                break_on_hyphens=False,
            )
        self.line((lines[0][: len(label)], label_style), (lines[0][len(label) :], style))
        for rest in lines[1:]:
            self.line((rest, style))
