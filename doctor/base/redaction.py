"""Takes secrets and home folders out of text that others will read."""

import os
import re

_SECRET = re.compile(r"TOKEN|KEY|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_SHORTEST_SECRET = 6
_LOGIN_IN_URL = re.compile(r"(?<=://)(?!git@)[^\s/@]+@")

# Where a path can begin: not inside another, but after file://, a compiler's -I or a diff's a/.
_START = r"(?:(?<![\w.~/-])|(?<=file://)|(?<=-[IL])|(?<=[-+] [ab])|(?<=[-+] [ab]/))"
_END = r"(?![\w-]|\.\w)"
_NAME = r"""[^\s/\\'"`:;,|<>()\[\]{}]*[^\s/\\'"`:;,|<>()\[\]{}.]"""
_SPACED_NAME = rf"{_NAME}\.?(?:[ ']{_NAME}\.?){{1,3}}"
# A log or a snapshot can come from any system, so every system's homes are looked for.
_ANY_HOME = (
    rf"(?<![A-Za-z])(?i:[a-z]:(\\+|/)users)(?:\\+|/)(?:{_SPACED_NAME}(?=\1)|{_NAME})"
    rf"|{_START}(?:/mnt|/cygdrive)?/[a-z]/Users/(?:{_SPACED_NAME}(?=/)|{_NAME})"
    rf"|{_START}/(?:home\d*|Users)/{_NAME}"
    rf"|{_START}(?:/[\w.-]+){{1,3}}?/(?:home[s\d]?|[Uu]sers)/{_NAME}(?=/)"
    rf"|{_START}/root{_END}"
)


def redacted(text: str) -> str:
    """Without secrets, logins in URLs and home folders."""
    return without_homes(_LOGIN_IN_URL.sub("<secret>@", without_secrets(text)))


def without_secrets(text: str) -> str:
    """Hides the values of this process's variables whose names suggest a secret."""
    for name in filter(_SECRET.search, os.environ):
        if len(value := os.environ[name]) >= _SHORTEST_SECRET:
            text = text.replace(value, "<secret>")
    return text


def without_homes(text: str) -> str:
    """With ~ for this user's home folder, and for whatever looks like another's."""
    if "/" not in text and "\\" not in text:
        return text
    # This user's goes first: it can lie anywhere, and have any name.
    home = os.path.expanduser("~").rstrip("/\\")
    for folder in (os.path.realpath(home), home) if len(home) > len("C:") else ():
        parts = re.split(r"[/\\]", folder)
        if parts[-1] in text:  # these patterns are slow to compile, and seldom needed
            text = re.sub(_START + r"(?:\\+|/)".join(map(re.escape, parts)) + _END, "~", text)
    return re.sub(_ANY_HOME, "~", text) if re.search("home|/root|(?i:users)", text) else text
