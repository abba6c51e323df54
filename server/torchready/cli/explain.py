"""`torchready explain`."""

import os
import sys
from argparse import Namespace

from torchready.model.errors import UserError
from torchready.report.documents import render_document
from torchready.report.rule_pages import rule_list, rule_named, rule_page
from torchready.report.terminal import terminal_of
from torchready.rules.registry import RULES


def run(options: Namespace) -> int:
    if options.error is None:
        print(_as_json(options.rule) if options.format == "json" else _as_text(options.rule))
        return 0
    if options.rule:
        raise UserError("give either a rule or --error, not both")
    from torchready.cli.explain_error import explain_pasted_error

    return explain_pasted_error(options)


def _as_text(name: str | None) -> str:
    return terminal_of(sys.stdout, os.environ).worded(rule_page(name) if name else rule_list())


def _as_json(name: str | None) -> str:
    if not name:
        rules = [{"name": rule.name, "summary": rule.summary} for rule in RULES.values()]
        return render_document("explain-list", {"rules": rules})
    rule = rule_named(name)
    return render_document("explain-rule", {"name": name, "summary": rule.summary, "page": rule.documentation})
