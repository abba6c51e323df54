"""The rules' documentation: for the terminal, and as the page in docs/."""

from torchready.model.errors import UserError
from torchready.report.table import aligned
from torchready.rules.registry import RULES


def rule_list() -> str:
    return "\n".join(aligned([(rule, RULES[rule].summary) for rule in RULES]))


def rule_page(rule: str) -> str:
    if rule not in RULES:
        from difflib import get_close_matches

        near = get_close_matches(rule, RULES, n=1)
        hint = f"did you mean {near[0]}?" if near else "`torchready explain` lists them"
        raise UserError(f"there is no rule {rule!r}; {hint}")
    return f"# {rule}\n\n{RULES[rule].documentation}"


def rules_document() -> str:
    head = [
        "# Rules",
        "",
        "Generated from the rules' own docstrings by `python tools/dev.py docs`. `torchready explain RULE` prints one.",
        "",
        "| Rule | Reported when |",
        "|---|---|",
    ]
    table = [f"| [`{rule}`](#{rule}) | {RULES[rule].summary} |" for rule in RULES]
    pages = [f"\n## {rule}\n\n{RULES[rule].documentation.replace(chr(10) + '## ', chr(10) + '### ')}" for rule in RULES]
    return "\n".join([*head, *table, *pages]) + "\n"
