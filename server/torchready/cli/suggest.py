"""`torchready suggest`. Standard output holds the commands and nothing else."""

import json
import os
import sys
from argparse import Namespace

from torchready.cli.opening import machine_source, open_context
from torchready.report.suggest_result import SuggestResult, suggest_result
from torchready.report.terminal import terminal_of
from torchready.session.suggesting import suggest_commands
from torchready.system.fs import project_path


def run(options: Namespace) -> int:
    context = open_context(options, project_path("."))
    result = suggest_result(suggest_commands(machine_source(options), context, options.packages, options.installer))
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
