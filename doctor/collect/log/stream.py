"""A log's text, a block at a time, whatever its encoding."""

import codecs
import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from typing import cast

from ...base.errors import UsageError

_BLOCK_BYTES = 2**20
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"PK\x03\x04": "a zip archive or a checkpoint",
    b"%PDF": "a PDF",
    b"\x7fELF": "a program",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
}


def blocks_of(name: str) -> Iterator[str]:
    """`-` is stdin, and gzip is unpacked. What is no text raises a UsageError."""
    shown = "stdin" if name == "-" else f"'{name}'"
    try:
        with contextlib.ExitStack() as stack:
            raw = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))
            file = cast(io.BufferedReader, raw)
            packed = file.peek(2).startswith(_GZIP)
            yield from _decoded(gzip.GzipFile(fileobj=file) if packed else file, shown)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"explain: cannot read {shown}: {cause}.") from error


def _decoded(file: io.BufferedIOBase, shown: str) -> Iterator[str]:
    data = file.read(_BLOCK_BYTES)
    if kind := next((kind for start, kind in _NOT_TEXT.items() if data.startswith(start)), None):
        raise UsageError(f"explain: {shown} is {kind}, and not the text of a log.")
    # A log that was truncated while it was open starts with zeros, which say nothing of UTF-32.
    encoding = "utf-8" if data.startswith(b"\0" * 4) else json.detect_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    while data:
        # PowerShell appends UTF-16 to any file, and without its zeros that is ASCII.
        yield decoder.decode(data).replace("\0", "")
        data = file.read(_BLOCK_BYTES)
    yield decoder.decode(b"", final=True)
