"""The first step of `torchready check --online`."""

import os
import sys
from collections.abc import Callable
from datetime import date
from typing import TypeVar

from torchready.actions.online import ask_indexes, questions_of
from torchready.cli.opening import terminal
from torchready.model.errors import UserError
from torchready.report.terminal import harmless
from torchready.resolve.context import CheckContext
from torchready.session.session import Session, run_to_end
from torchready.system.matrix_files import current_matrix

_S = TypeVar("_S", bound=Session)


def with_answers(session: _S, reopen: Callable[[CheckContext], _S]) -> _S:
    """Ask the indexes, and return a session that knows the answers. Whatever fails, the check goes on."""
    run_to_end(session.read_scripts(session.script_paths()))
    questions = questions_of(session)
    if questions:
        _say("Asking the package index about the packages that torchready does not know")
    try:
        answers = ask_indexes(questions, os.environ, date.today().isoformat(), _say)
    except UserError as error:
        _say(f"torchready: {error}. Checking offline.")
        return session
    _say(answers.summary)
    return reopen(CheckContext(current_matrix(os.environ), session.base_context.target))


def _say(line: str) -> None:
    print(terminal().worded(harmless(line)), file=sys.stderr, flush=True)
