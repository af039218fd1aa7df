"""The one error that users see in place of a report."""

from collections.abc import Iterable


class UsageError(Exception):
    """Wrong usage or unreadable input: one line on stderr, and exit code 2."""


def did_you_mean(word: str, known: Iterable[str], always: bool = False) -> str:
    """A sentence to append, or nothing. `always` names the nearest however far it is."""
    from difflib import get_close_matches  # not on every start

    nearest = get_close_matches(word, list(known), n=1, cutoff=0 if always else 0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
