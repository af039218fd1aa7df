"""Reads a log or a pasted traceback, from any machine and of any size."""

from ...facts.log import Log
from .complaints import complaints_in
from .excerpt import Excerpt
from .lines import lines_of
from .stream import blocks_of


def read_log(name: str) -> Log:
    """`-` is stdin."""
    excerpt = Excerpt()
    for block in blocks_of(name):
        excerpt.add(block)
    return parse_log(excerpt, "stdin" if name == "-" else name)


def parse_log(excerpt: Excerpt, source: str) -> Log:
    """`source` is the name that reports give it."""
    lines = [line for passage in excerpt.finish() for line in lines_of(*passage)]
    complaints, overflowed = complaints_in(lines)
    by_rank: dict[str, list[str]] = {}
    for line in lines:
        if line.rank is not None:
            by_rank.setdefault(line.rank, []).append(line.text)
    return Log(
        source,
        complaints,
        "\n".join(line.text for line in lines),
        {rank: "\n".join(texts) for rank, texts in by_rank.items()},
        excerpt.lines,
        excerpt.abridged,
        excerpt.overflowed or overflowed,
    )
