"""`check --online`: asks a project's indexes about the packages that the data lacks, and remembers the answers.

Only metadata is read. No package's code runs, and nothing but names, releases and requirements is kept.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from torchready.actions.online.indexes import IndexReader
from torchready.actions.online.questions import Question, questions_of
from torchready.actions.online.remembering import remember
from torchready.actions.online.walk import Walk
from torchready.actions.update.access import network_settings
from torchready.actions.update.client import IndexClient, workers
from torchready.rules.messages import listed
from torchready.system.matrix_files import current_matrix

__all__ = ["Answers", "Question", "ask_indexes", "questions_of"]

_MOST_RETRIES = 2


class Answers(NamedTuple):
    """What asking brought. Packages that others require are among the names."""

    leading_to_torch: Sequence[str] = ()
    """The packages that lead to torch or to a GPU runtime."""
    apart: Sequence[str] = ()
    """Those that do not."""
    untold: Sequence[str] = ()
    """Those that no index has, or whose requirements only a build would show."""
    failures: Sequence[str] = ()
    """Why the rest is still unknown, as clauses."""

    @property
    def summary(self) -> str:
        """The outcome in a few sentences."""
        read = len(self.leading_to_torch) + len(self.apart)
        sentences = []
        if read:
            leading = listed(self.leading_to_torch) if self.leading_to_torch else "none"
            sentences.append(
                f"Read {read} package{'s' * (read > 1)}. Of those, these need torch or GPU libraries: {leading}."
            )
        if self.untold:
            sentences.append(f"No package index lists the requirements of {listed(self.untold)}.")
        if self.failures:
            sentences.append(f"Some packages stay unknown: {'; '.join(self.failures)}.")
        return " ".join(sentences) or "There is nothing new to ask the package index about."


def ask_indexes(
    questions: Sequence[Question], environ: Mapping[str, str], today: str, say: Callable[[str], None]
) -> Answers:
    """Ask, and store the answers, which `current_matrix` holds from then on. It may run on any thread.

    A fault of the network is one of the `failures`. UserError means bad settings, or that nothing could be stored.
    """
    if not questions:
        return Answers()
    matrix, settings = current_matrix(environ), network_settings(environ)
    settings = settings._replace(retries=min(settings.retries, _MOST_RETRIES))
    with closing(IndexClient(settings, environ, lambda _: None)) as client, workers() as pool:
        walk = Walk(IndexReader(client, environ, matrix), pool, matrix, today, say)
        found = walk.run(questions)
    remember(found, environ, today)
    return Answers(sorted(found.leading), sorted(found.apart), sorted(found.untold), list(dict.fromkeys(walk.failures)))
