"""`torchdoctor rules`."""

from argparse import Namespace

from ..base.errors import UsageError, did_you_mean
from ..engine.plugins import load_rules
from ..reports.rule_page import rule_page
from ..reports.terminal import terminal


def main(arguments: Namespace) -> int:
    rule_id = arguments.rule
    known = {rule.id: rule for rule in load_rules()[0]}
    if rule_id is None:
        for rule in known.values():
            print(f"{rule.id:<26} {rule.summary}")
    elif rule_id not in known:
        raise UsageError(f"No rule is named '{rule_id}'.{did_you_mean(rule_id, known)}")
    elif (console := terminal()).is_terminal:
        from rich.markdown import Markdown  # slow to import

        console.print(Markdown(rule_page(known[rule_id])))
    else:
        print(rule_page(known[rule_id]), end="")
    return 0
