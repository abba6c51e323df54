"""Follows packages through their requirements, as far as is needed to see whether they lead to torch or a runtime.

First each package's newest admitted release is read, and then those of the packages that it requires. Only for a
package that leads to the GPU stack are earlier releases read too, since an installer may fall back to one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from datetime import date, timedelta
from typing import NamedTuple

from packaging.version import Version

from torchready.actions.online.indexes import IndexReader
from torchready.actions.online.questions import Question
from torchready.actions.update.pages import FilesByRelease
from torchready.actions.update.published import oldest_to_keep
from torchready.actions.update.published_release import unread_release, with_files
from torchready.actions.update.published_rows import brings_gpu_code, kept_part, required_anywhere
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup, single_releases
from torchready.matrix.values import satisfies
from torchready.model.errors import UserError

MOST_PACKAGES = 500
MOST_RELEASES = 40
"""Of one package, for each specifier that asks for it."""
_MOST_RELEASES_IN_ALL = 1500
_TRUSTED_FOR = timedelta(days=30)


class Found(NamedTuple):
    """What a walk learnt. A package that could not be read for a fault of the network is in none of these."""

    leading: Mapping[str, Mapping[str, ReleaseGroup]]
    """The single releases of each package that leads to the GPU stack."""
    omitting: set[str]
    """Those of them that have older releases than these."""
    apart: Mapping[str, str]
    """The release that was read of each package that does not."""
    untold: set[str]


class _Reading(NamedTuple):
    """One question's answer: the package's page, and the release that an installer would try first."""

    question: Question
    listed: FilesByRelease
    first: ReleaseGroup | None

    def required(self) -> Iterator[Question]:
        requires = self.first.requires if self.first else None
        for requirement in required_anywhere(requires or (), self.question.extras):
            specifier, extras = str(requirement.specifier), frozenset(requirement.extras)
            yield Question(requirement.name, specifier, extras, self.question.route)


class Walk:
    """One run through the packages that some questions lead to."""

    def __init__(
        self, reader: IndexReader, pool: Executor, matrix: Matrix, today: str, say: Callable[[str], None]
    ) -> None:
        self._reader = reader
        self._pool = pool
        self._matrix = matrix
        self._today = today
        self._say = say
        self._readings: dict[str, list[_Reading]] = {}
        self._unread: set[str] = set()
        self._releases_left = _MOST_RELEASES_IN_ALL
        self.failures: list[str] = []

    def run(self, questions: Sequence[Question]) -> Found:
        self._read_first_releases(questions)
        leading = self._leading_to({name for name in self._readings if self._is_known_to_lead(name)})
        # What a package is apart from is known only if all that it requires was read.
        in_doubt = self._leading_to(self._unread)
        releases = {name: found for name in sorted(leading) if (found := self._releases(name, leading))}
        omitting = {name for name, found in releases.items() if len(found) < len(self._readings[name][0].listed)}
        apart, untold = {}, set()
        for name in self._readings.keys() - leading - in_doubt:
            firsts = [reading.first for reading in self._readings[name]]
            if told := [first.versions[0] for first in firsts if first and first.requires is not None]:
                apart[name] = " ".join(dict.fromkeys(told))
            else:
                untold.add(name)
        return Found(releases, omitting, apart, untold)

    def _read_first_releases(self, questions: Sequence[Question]) -> None:
        asked: set[tuple[object, ...]] = set()
        are_named = True
        while questions:
            level = []
            for question in questions:
                # A package that many others require is read once, whatever range each of them asks for.
                key = question.name, question.extras, question.specifier if are_named else ""
                if key not in asked and self._is_worth_asking(question):
                    asked |= {key, (*key[:2], "")}
                    level.append(question)
            room = max(0, MOST_PACKAGES - sum(map(len, self._readings.values())))
            if left_out := {question.name for question in level[room:]}:
                self._unread |= left_out
                self.failures.append(f"one run reads at most {MOST_PACKAGES} packages, so run it again")
            readings = self._read_level(level[:room])
            questions, are_named = [required for reading in readings for required in reading.required()], False

    def _read_level(self, level: list[Question]) -> list[_Reading]:
        readings = []
        futures = [self._pool.submit(self._read_first, question) for question in level]
        for number, (question, future) in enumerate(zip(level, futures, strict=True), start=1):
            try:
                readings.append(future.result())
            except UserError as error:
                self._unread.add(question.name)
                self.failures.append(str(error))
            else:
                self._readings.setdefault(question.name, []).append(readings[-1])
                self._say(f"  [{number}/{len(level)}] {question.name}")
        return readings

    def _is_worth_asking(self, question: Question) -> bool:
        if not question.is_open(self._matrix):
            return False
        answer = self._matrix.packages.answer_on(question.name)
        if answer is None or question.extras or answer.date < str(date.fromisoformat(self._today) - _TRUSTED_FOR):
            return True
        return not answer.is_apart(question.specifier)

    def _read_first(self, question: Question) -> _Reading:
        listed = self._reader.listed(question)
        admitted = _admitted(listed, question.specifier)
        return _Reading(question, listed, self._reader.release(listed[admitted[0]]) if admitted else None)

    def _is_known_to_lead(self, name: str) -> bool:
        required = (required for reading in self._readings[name] for required in reading.required())
        is_followed = self._matrix.packages.is_followed(name)
        return is_followed or any(brings_gpu_code(one.name, one.extras, self._matrix) for one in required)

    def _leading_to(self, goals: set[str]) -> set[str]:
        """Return the goals, and the packages that require one of them, however indirectly."""
        requirers: dict[str, list[str]] = {}
        for name, readings in self._readings.items():
            for required in (required for reading in readings for required in reading.required()):
                requirers.setdefault(required.name, []).append(name)
        reached, waiting = set(goals), list(goals)
        while waiting:
            new = set(requirers.get(waiting.pop(), ())) - reached
            reached |= new
            waiting += new
        return reached

    def _releases(self, name: str, leading: set[str]) -> dict[str, ReleaseGroup]:
        """Return a package's releases, of which those that the installer is unlikely to reach stay unread."""
        readings = self._readings[name]
        listed = {release: files for reading in readings for release, files in reading.listed.items()}
        if not listed:
            return {}
        listed = dict(sorted(listed.items()))
        releases = single_releases(self._matrix.packages[name].published)
        for reading in readings:
            if reading.first and reading.first.requires is not None:
                releases[reading.first.versions[0]] = kept_part(reading.first, self._matrix, leading)
        wanted = {one for reading in readings for one in _admitted(listed, reading.question.specifier)[:MOST_RELEASES]}
        is_read = {release for release, group in releases.items() if group.requires is not None}
        unread = [release for release in sorted(wanted, reverse=True) if str(release) not in is_read]
        if unread := unread[: self._releases_left]:
            self._releases_left -= len(unread)
            self._say(f"  {name}: earlier releases ({len(unread)})")
        for future in [self._pool.submit(self._reader.release, listed[release]) for release in unread]:
            try:
                read = future.result()
            except UserError as error:
                self.failures.append(str(error))
            else:
                releases[read.versions[0]] = kept_part(read, self._matrix, leading)
        oldest = min([oldest_to_keep(listed, self._today), *wanted])
        for release, files in listed.items():
            if str(release) in releases:
                releases[str(release)] = with_files(releases[str(release)], files)
            elif release >= oldest:
                releases[str(release)] = unread_release(files)
        return releases


def _admitted(listed: FilesByRelease, specifier: str) -> list[Version]:
    """Return the releases that a specifier admits, newest first. A yanked one counts only where there is no other."""
    admitted = [release for release in reversed(list(listed)) if satisfies(str(release), specifier)]
    return [release for release in admitted if not all(file.link.yanked for file in listed[release])] or admitted
