"""Takes the commands that install packages out of a shell's text."""

from __future__ import annotations

import re

_COMMAND = re.compile(
    r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\$\([^()]*\)|[<>]&|&>|(?<!\S)\#[^\n]*|[^;&|()\n])+""",
    re.DOTALL,
)
_INSTALL = re.compile(
    r"""(?P<before>\s*(?:(?:if|then|else|do|!|\{)\s+)*)
    (?:(?:sudo|env|time|xargs|-\w+|\d+|\w+=\S*)\s+)*
    (?:"[^"]*[/\\]|\S*[/\\])?
    (?:python[\w.]*"?\s+(?:-\w+\s+)*?-m\s*)?
    (?:
        (?:apt|apt-get|aptitude|add-apt-repository|apk|dnf|yum|easy_install)(?!\S)
      | dpkg\s+(?:-i|--install)\b
      | python[\w.]*"?\s+\S*setup\.py\s+(?:install|develop)\b
      | (?:pip[\d.]*|pipx|pipenv|uv|poetry|pdm|pixi|mim|conda|mamba|micromamba|brew|npm)(?:\.exe)?"?
        (?:\s+(?:-\S+|pip|env|tool))*
        \s+(?:install|uninstall|update|upgrade|add|remove|sync|create)\b
    )""",
    re.VERBOSE,
)


def without_installs(script: str) -> tuple[str, list[str]]:
    """The script with a command that does nothing in the place of each, and those commands."""
    removed = []

    def kept(command: re.Match[str]) -> str:
        install = _INSTALL.match(command[0].replace("\\\n", "  "))
        if not install:
            return command[0]
        removed.append(command[0][install.end("before") :].replace("\\\n", " "))
        return install["before"] + "cd . "  # cmd.exe has no `true`

    return _COMMAND.sub(kept, script), removed
