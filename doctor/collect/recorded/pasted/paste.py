"""Pasted text, without what terminals, mail and Markdown have added to it."""

import re
from collections.abc import Iterable

from ....base.errors import UsageError

_LONGEST_LINE = 1000
_DRESSING = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|</?(?:details|summary|pre|code|p|br ?/?)>|[`\ufeff]|\*\*"
)
_MARGIN = re.compile(r"^(?:[>\s]|[-*•] |\d{4}-\d\d-\d\dT[\d:.]+Z )+")
_ESCAPED = re.compile(r"\\([_\[\]*#()+.=-])")


class Contradiction(UsageError):
    """The text describes more than one environment."""

    def __init__(self, source: str, key: str, values: Iterable[object]) -> None:
        first, second, *_ = dict.fromkeys(map(str, values))
        self.what = f"{key} twice, as '{first}' and '{second}'"
        advice = "Keep the output of one environment."
        super().__init__(f"--env: '{source}' gives {self.what}. {advice}")


class Paste:
    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        cleaned = (
            _MARGIN.sub("", _ESCAPED.sub(r"\1", _DRESSING.sub("", line[:_LONGEST_LINE])))
            for line in text.splitlines()
        )
        self.lines = [" ".join(line.split()) for line in cleaned if line]
        self.fields: dict[str, list[str]] = {}
        for line in self.lines:
            key, colon, value = line.partition(":")
            if colon:
                self.fields.setdefault(key.lower().lstrip("🤗 ").strip(), []).append(value.strip())

    def field(self, *keys: str) -> str | None:
        """The value of the first `Key: value` that is there."""
        for key in keys:
            if values := self.fields.get(key):
                if len(set(values)) > 1:
                    raise Contradiction(self.source, f"'{key}'", values)
                return values[0]
        return None
