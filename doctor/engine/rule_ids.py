"""The ids of the rules, without loading them where that can be helped."""

from collections.abc import Collection

from torchdoctor.rules import IDS

from ..base.errors import UsageError, did_you_mean


def known_ids(wanted: Collection[str]) -> list[str]:
    """Plugins are loaded only if one of these ids is not ours."""
    if set(wanted) <= set(IDS):
        return list(IDS)
    from .judge import load_rules

    return [rule.id for rule in load_rules()[0]]


def check_ids(origin: str, wanted: Collection[str]) -> None:
    known = known_ids(wanted)
    for rule in wanted:
        if rule not in known:
            raise UsageError(f"{origin}: no rule is named '{rule}'.{did_you_mean(rule, known)}")
