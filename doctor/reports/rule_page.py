"""A rule's page, in Markdown, made from the rule itself."""

from ..facts import Rule


def rule_page(rule: Rule) -> str:
    def block(title: str, code: str) -> str:
        return f"{title}:\n\n```{rule.language}\n{code}\n```"

    parts = (
        f"## {rule.id}",
        f"{rule.summary} Devices: {', '.join(rule.devices or ['all'])}.",
        rule.why,
        block("Before", rule.before),
        block("After", rule.after),
    )
    return "\n\n".join(parts) + "\n"
