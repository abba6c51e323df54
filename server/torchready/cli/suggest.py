"""`torchready suggest`. Standard output holds the commands and nothing else."""

import json
import os
import sys
from argparse import Namespace

from torchready.api import WhatIf, suggest
from torchready.report.suggest_result import SuggestResult
from torchready.report.terminal import terminal_of


def run(options: Namespace) -> int:
    machine = WhatIf(options.gpu, options.driver, options.os, options.python, options.machine)
    result = suggest(options.packages, installer=options.installer, machine=machine, env=options.env or None)
    if options.format == "json":
        print(json.dumps(result.to_json(), indent=1))
    else:
        _print_text(result)
    return not result.passed


def _print_text(result: SuggestResult) -> None:
    _say([*result.notes, *(f"Not checked: {sentence}" for sentence in result.not_judged)])
    if result.commands:
        _say([""])
        print(*result.commands, sep="\n", flush=True)
    _say([line for problem in result.problems for line in ("", problem.message)])


def _say(paragraphs: list[str]) -> None:
    screen = terminal_of(sys.stderr, os.environ)
    for paragraph in paragraphs:
        print(*screen.paragraph(paragraph, ""), sep="\n", file=sys.stderr, flush=True)
