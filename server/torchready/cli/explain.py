"""`torchready explain`."""

import os
import sys
from argparse import Namespace

from torchready.model.errors import UserError
from torchready.report.rule_pages import rule_list, rule_page
from torchready.report.terminal import terminal_of


def run(options: Namespace) -> int:
    if options.error is None:
        page = rule_page(options.rule) if options.rule else rule_list()
        print(terminal_of(sys.stdout, os.environ).worded(page))
        return 0
    if options.rule:
        raise UserError("give either a rule or --error, not both")
    from torchready.cli.explain_error import explain_pasted_error

    return explain_pasted_error(options)
