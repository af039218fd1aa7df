"""A rule's page, in Markdown, made from the rule itself."""

from ..facts import Rule
from ..knowledge.backends import BACKENDS


def kinds_of(rule: Rule) -> tuple[str, ...]:
    """The kinds of device that it applies to."""
    return rule.devices or tuple(sorted({backend.kind for backend in BACKENDS}))


def rule_page(rule: Rule) -> str:
    """What it finds, why that matters, and an example."""
    return (
        f"## {rule.id}\n\n{rule.summary} Devices: {', '.join(kinds_of(rule))}.\n\n{rule.why}\n\n"
        f"Before:\n\n```{rule.language}\n{rule.before}\n```\n\n"
        f"After:\n\n```{rule.language}\n{rule.after}\n```\n"
    )
