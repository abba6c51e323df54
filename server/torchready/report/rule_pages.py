"""The rules' documentation: for the terminal, and as the page in docs/."""

from difflib import get_close_matches

from torchready.model.errors import UserError
from torchready.report.table import aligned
from torchready.rules.registry import RULES, Rule


def rule_list() -> str:
    return "\n".join(aligned([(rule.name, rule.summary) for rule in RULES.values()]))


def rule_named(name: str) -> Rule:
    if name not in RULES:
        similar = get_close_matches(name, RULES, n=1)
        hint = f"did you mean {similar[0]}?" if similar else "`torchready explain` lists them"
        raise UserError(f"there is no rule {name!r}; {hint}")
    return RULES[name]


def rule_page(name: str) -> str:
    return f"# {name}\n\n{rule_named(name).documentation}"


def rules_document() -> str:
    """Return the text of docs/rules.md."""
    lines = [
        "# Rules",
        "",
        "Generated from the rules' own docstrings by `python tools/dev.py docs`. `torchready explain RULE` prints one.",
        "",
        "| Rule | Reported when |",
        "|---|---|",
    ]
    lines += [f"| [`{rule.name}`](#{rule.name}) | {rule.summary} |" for rule in RULES.values()]
    for rule in RULES.values():
        # A page's own headings go one level down.
        lines += ["", f"## {rule.name}", "", rule.documentation.replace("\n## ", "\n### ")]
    return "\n".join(lines) + "\n"
