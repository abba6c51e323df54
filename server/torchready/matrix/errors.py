"""Recognise an error's text by the table in errors.json, and word its cause for one machine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from torchready.matrix.error_facts import known_facts, suspect_facts
from torchready.matrix.suspects import Modules, Suspect, callers, library_at, package_being_built
from torchready.model.environment import Environment
from torchready.model.error_text import ErrorText, readings
from torchready.model.errors import UserError
from torchready.model.machine import Machine

Blame = Literal["library", "caller", "build"]
CureKind = Literal["build-for-torch", "first-install", "source-build", "library"]

_SCHEMA = 1
_LONGEST_WORDS = 300
_FACT = re.compile(r"\{(\w+)(?:\|([^{}]*))?\}")
_OPTIONAL_CLAUSE = re.compile(r"\[([^\[\]{]*\{[^\[\]]*)\]")


class ErrorWording(NamedTuple):
    """The templates that explain a known error under some conditions."""

    when: Mapping[str, re.Pattern[str]]
    """The facts that must be known, each with a pattern that it must match in full."""
    cause: str
    next_step: str
    cure: CureKind | None


class KnownError(NamedTuple):
    """A row of errors.json, whose schema describes each field."""

    name: str
    patterns: tuple[re.Pattern[str], ...]
    details: tuple[re.Pattern[str], ...]
    wordings: tuple[ErrorWording, ...]
    """The first that applies is used. The last has no condition."""
    source: str
    rules: tuple[str, ...]
    blame: tuple[Blame, ...]
    module: str | None
    is_symptom: bool
    is_general: bool


class Errors(NamedTuple):
    """The contents of errors.json."""

    rows: tuple[KnownError, ...]
    modules: Modules


class Sighting(NamedTuple):
    """A known error in a text."""

    error: KnownError
    captured: Mapping[str, str]
    words: str
    """The part of the text that matched."""
    suspect: Suspect | None
    callers: tuple[Suspect, ...]
    later_exception: str | None
    """Where the error is only in a warning, the exception that the text ends with."""


class Explanation(NamedTuple):
    """A known error, worded for one machine and environment."""

    name: str
    cause: str
    next_step: str
    source: str
    rules: tuple[str, ...]
    cure: CureKind | None
    """What the matrix can be asked for a more exact next step."""


def parse_errors(data: Any) -> Errors:
    """Parse the decoded content of errors.json."""
    try:
        if data["schema"] != _SCHEMA:
            raise UserError(f"errors.json has schema {data['schema']}, and only {_SCHEMA} is known. Update torchready.")
        modules = Modules([(row["pattern"], row.get("names", "")) for row in data["modules"]])
        return Errors(tuple(_known_error(row, data["shared_cases"]) for row in data["errors"]), modules)
    except (AttributeError, KeyError, TypeError, re.error) as error:
        raise UserError(f"errors.json is damaged ({type(error).__name__}: {error}). Reinstall torchready.") from error


def _known_error(row: Any, shared_cases: Any) -> KnownError:
    cases: list[Any] = []
    for case in row.get("cases", ()):
        cases += shared_cases[case] if isinstance(case, str) else [case]
    return KnownError(
        name=row["name"],
        patterns=tuple(re.compile(pattern, re.IGNORECASE) for pattern in row["patterns"]),
        details=tuple(re.compile(pattern, re.IGNORECASE) for pattern in row.get("details", ())),
        wordings=tuple(_wording(case, row) for case in [*cases, row]),
        source=row["source"],
        rules=tuple(row.get("rules", ())),
        blame=tuple(row.get("blame", ())),
        module=row.get("module"),
        is_symptom=row.get("symptom", False),
        is_general=row.get("general", False),
    )


def _wording(case: Any, row: Any) -> ErrorWording:
    when = {fact: re.compile(pattern) for fact, pattern in case.get("when", {}).items()}
    advising = case if "next_step" in case else row
    return ErrorWording(when, case.get("cause", row["cause"]), advising["next_step"], advising.get("cure"))


def explain_error(errors: Errors, text: str, machine: Machine, environment: Environment | None) -> Explanation | None:
    """Explain an error's text from the machine and the environment alone."""
    sighting = recognise(errors, readings(text))
    if sighting is None:
        return None
    facts = known_facts(machine, environment) | dict(sighting.captured)
    if sighting.suspect:
        facts |= suspect_facts(sighting.suspect, environment)
    return explanation_of(sighting.error, facts)


# Recognising


def recognise(errors: Errors, texts: Sequence[ErrorText]) -> Sighting | None:
    """Find the first row that matches. The table puts causes ahead of the errors that they lead to.

    A row that matches only a warning gives way to a later one, unless that one is a symptom.
    """
    warned = None
    for error in errors.rows:
        for text, match in _matches(error, texts):
            if not text.is_in_warning(match.end() - 1):
                if warned and error.is_symptom:
                    return _sighting(*warned, errors.modules)._replace(later_exception=None)
                return _sighting(error, text, match, errors.modules)
            warned = warned or (error, text, match)
    return _sighting(*warned, errors.modules) if warned else None


def _matches(error: KnownError, texts: Sequence[ErrorText]) -> Iterator[tuple[ErrorText, re.Match[str]]]:
    for pattern in error.patterns:
        for text in texts:
            for match in pattern.finditer(text.flat):
                yield text, match


def _sighting(error: KnownError, text: ErrorText, match: re.Match[str], modules: Modules) -> Sighting:
    captured: dict[str, str] = {}
    for found in [*(detail.search(text.flat) for detail in error.details), match]:
        captured |= {name: value for name, value in found.groupdict().items() if value} if found else {}
    # A pattern that starts at the top of the text only looks ahead from there.
    position = match.end() if match.re.pattern.startswith(r"\A") else match.start()
    later_exception = None
    if text.is_in_warning(match.end() - 1) and text.last_exception and text.last_exception[0] >= match.end():
        later_exception = text.last_exception[1]
    frames = tuple(callers(text.flat, position, modules))
    suspect = _suspect(error, captured, text.flat, position, frames, modules)
    if "library" in error.blame and (path := captured.get("path") or library_at(text.flat, position)):
        captured["library_file"] = re.split(r"[/\\]", path)[-1]
    return Sighting(error, captured, match[0][-_LONGEST_WORDS:], suspect, frames, later_exception)


def _suspect(
    error: KnownError,
    captured: Mapping[str, str],
    text: str,
    position: int,
    frames: Sequence[Suspect],
    modules: Modules,
) -> Suspect | None:
    """Take the first of these that is there: a name in the error, what the row blames, and the row's usual module."""
    if "module" in captured:
        return modules.owner(captured["module"])
    if "hint" in captured and (hinted := modules.listed(captured["hint"])):
        return hinted
    for blame in error.blame:
        if blame == "library":
            path = captured.get("path") or library_at(text, position)
            suspect = modules.owner_of_library(path) if path else None
        elif blame == "build":
            suspect = package_being_built(text, position, modules)
        else:
            suspect = frames[0] if frames else None
        if suspect:
            return suspect
    return modules.owner(error.module) if error.module else None


# Wording


def explanation_of(error: KnownError, facts: Mapping[str, str]) -> Explanation:
    wording = next(wording for wording in error.wordings if _applies(wording, facts))
    cause, next_step = _fill(wording.cause, facts), _fill(wording.next_step, facts)
    return Explanation(error.name, cause, next_step, error.source, error.rules, wording.cure)


def _applies(wording: ErrorWording, facts: Mapping[str, str]) -> bool:
    return all(fact in facts and pattern.fullmatch(facts[fact]) for fact, pattern in wording.when.items())


def _fill(template: str, facts: Mapping[str, str]) -> str:
    """Fill in each `{fact}` or `{fact|default}`. A clause in square brackets is left out unless its facts are known."""

    def clause_if_known(match: re.Match[str]) -> str:
        clause = match[1]
        return clause if all(fact in facts for fact, _ in _FACT.findall(clause)) else ""

    text = _OPTIONAL_CLAUSE.sub(clause_if_known, template)
    return _FACT.sub(lambda match: facts.get(match[1], match[2] or "unknown"), text)
