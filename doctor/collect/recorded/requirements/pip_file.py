"""requirements.txt."""

import re
from pathlib import Path

from ....base.text_file import read_text
from .wanted import Wanted

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[ =]?\s*(.*)")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")


def read_pip_file(
    text: str, path: Path, wanted: Wanted, constraint: bool = False, above: tuple[Path, ...] = ()
) -> None:
    """Adds its lines to `wanted`, and follows -r and -c. `above` are the files that led here."""
    for raw in text.replace("\\\n", " ").splitlines():
        # As pasted: a quotation's margin, a code fence, a warning of pip's.
        line = " ".join(re.sub(r"^[>\s]+|(^|\s)#.*", "", raw.replace("\ufeff", "")).split())
        if not line or line.startswith(("```", "~~~", "WARNING:", "DEPRECATION:", "[notice]")):
            continue
        if option := _OPTION.fullmatch(line):
            flag, value = option[1], option[2].strip("'\"")
            if flag in _INCLUDES:
                _include(path.parent / value, wanted, constraint or _INCLUDES[flag], (*above, path))
            elif flag in _INDEXES:
                wanted.note_index(value, is_sole=flag in _INDEXES[:2])
                wanted.has_extra_index |= flag in _INDEXES[2:]
            elif flag in ("-e", "--editable"):
                wanted.add_url(value)
            continue
        requirement, _, options = line.partition(" --")
        wanted.note_index(options)
        if re.match(r"[\w+]+://|[./~]|[A-Za-z]:\\|\S+\.(whl|zip|tar\.gz)$", requirement):
            wanted.add_url(requirement)
        else:
            wanted.add(requirement, constraint)


def _include(path: Path, wanted: Wanted, constraint: bool, above: tuple[Path, ...]) -> None:
    if path.resolve() in map(Path.resolve, above):
        raise ValueError(f"'{path}' includes itself")
    read_pip_file(read_text("--requirements", str(path)), path, wanted, constraint, above)
