"""Name the cause of an error's text, from the table in errors.json and the facts of this machine."""

import re
from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from torchready.model.environment import Environment, InstalledPackage
from torchready.model.errors import UserError
from torchready.model.machine import SYSTEM_NAMES, Gpu, Machine
from torchready.model.numbers import dotted

_SCHEMA = 1
_FACT = re.compile(r"\{(\w+)\}")
_OPTIONAL_CLAUSE = re.compile(r"\[([^\[\]]*)\]")
# Colours, and the frames that rich and uv draw around wrapped lines.
_DECORATION = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\u2500-\u257f]")
_PACKAGES = ("torch", "torchvision", "torchaudio", "numpy", "setuptools")
_VARIABLES = ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH")


class ErrorWording(NamedTuple):
    """The templates that explain a known error under some conditions."""

    when: Mapping[str, re.Pattern[str]]
    """The facts that must be known, each with a pattern that it must match in full."""
    cause: str
    next_step: str


class KnownError(NamedTuple):
    """A row of errors.json."""

    name: str
    patterns: tuple[re.Pattern[str], ...]
    wordings: tuple[ErrorWording, ...]
    """The first that applies is used. The last has no condition."""
    source: str
    rules: tuple[str, ...]
    """The rules that report the same fault when a check sees it in a project."""


class Explanation(NamedTuple):
    """A known error, worded for one machine and environment."""

    name: str
    cause: str
    next_step: str
    source: str
    rules: tuple[str, ...]


Errors = tuple[KnownError, ...]


def parse_errors(data: Any) -> Errors:
    """Parse the decoded content of errors.json."""
    try:
        if data["schema"] != _SCHEMA:
            raise UserError(f"errors.json has schema {data['schema']}, and only {_SCHEMA} is known. Update torchready.")
        return tuple(map(_known_error, data["errors"]))
    except (AttributeError, KeyError, TypeError, re.error) as error:
        raise UserError(f"errors.json is damaged ({type(error).__name__}: {error}). Reinstall torchready.") from error


def _known_error(row: Any) -> KnownError:
    cases = [*row.get("cases", ()), row]
    return KnownError(
        wordings=tuple(_wording(case, row) for case in cases),
        patterns=tuple(re.compile(pattern, re.IGNORECASE) for pattern in row["patterns"]),
        name=row["name"],
        source=row["source"],
        rules=tuple(row.get("rules", ())),
    )


def _wording(case: Any, row: Any) -> ErrorWording:
    when = {fact: re.compile(pattern) for fact, pattern in case.get("when", {}).items()}
    return ErrorWording(when, case.get("cause", row["cause"]), case.get("next_step", row["next_step"]))


def flattened(text: str) -> str:
    """Return text as the patterns expect it: undecorated, with every run of white space as one space."""
    return " ".join(_DECORATION.sub("", text).split())


def explain_error(
    errors: Errors, text: str, machine: Machine, environment: Environment | None, faults: Set[str] | None = None
) -> Explanation | None:
    """Explain an error's text by the first row that matches. The table puts causes ahead of the errors they lead to.

    `faults` are the rules that the installed torch fails, or None if a check cannot judge it.
    """
    flat = flattened(text)
    for error in errors:
        for pattern in error.patterns:
            if match := pattern.search(flat):
                captured = {name: value for name, value in match.groupdict().items() if value}
                return _explanation(error, _facts(machine, environment) | captured, faults)
    return None


def _explanation(error: KnownError, facts: dict[str, str], faults: Set[str] | None) -> Explanation:
    if faults is not None and error.rules:
        facts = facts | {"seen_here": _yes_or_no(not faults.isdisjoint(error.rules))}
    wording = next(wording for wording in error.wordings if _applies(wording, facts))
    return Explanation(
        name=error.name,
        cause=_fill(wording.cause, facts),
        next_step=_fill(wording.next_step, facts),
        source=error.source,
        rules=error.rules,
    )


def _applies(wording: ErrorWording, facts: Mapping[str, str]) -> bool:
    return all(fact in facts and pattern.fullmatch(facts[fact]) for fact, pattern in wording.when.items())


def _fill(template: str, facts: Mapping[str, str]) -> str:
    """Fill in each `{fact}`. A clause in square brackets is left out unless all its facts are known."""

    def clause_if_known(match: re.Match[str]) -> str:
        clause = match[1]
        return clause if all(fact in facts for fact in _FACT.findall(clause)) else ""

    text = _OPTIONAL_CLAUSE.sub(clause_if_known, template)
    return _FACT.sub(lambda match: facts.get(match[1], "unknown"), text)


def _facts(machine: Machine, environment: Environment | None) -> dict[str, str]:
    """Return the known facts that a template or a condition can name."""
    facts = _machine_facts(machine)
    python = machine.python
    if environment:
        facts |= _environment_facts(environment)
        python = environment.python or python
    if python:
        facts |= {"python": str(python), "bits": str(python.bits)}
    return {name: value for name, value in facts.items() if value is not None}


def _machine_facts(machine: Machine) -> dict[str, str | None]:
    driver, compiler = machine.driver, machine.toolchain.default_compiler
    return {
        "os": SYSTEM_NAMES[machine.os],
        "arch": machine.arch,
        "glibc": machine.glibc,
        "toolkit": None if machine.toolkit == "none" else machine.toolkit,
        "compiler": str(compiler) if compiler else None,
        "gpus": " and ".join(dict.fromkeys(map(_gpu_name, machine.gpus or ()))) or None,
        "nvidia": None if machine.gpus is None else _yes_or_no(bool(machine.gpus)),
        "wsl": _yes_or_no(machine.wsl),
        "container": _yes_or_no(machine.container),
        "driver": driver.version,
        "driver_state": driver.state,
        "driver_cuda": dotted(driver.cuda) if driver.cuda else None,
        "driver_detail": driver.detail or None,
        "driver_remedy": driver.remedy or None,
        **{name: machine.env.get(name) for name in _VARIABLES},
    }


def _environment_facts(environment: Environment) -> dict[str, str | None]:
    facts: dict[str, str | None] = {"environment": environment.root}
    for name in _PACKAGES:
        if package := environment.packages.get(name):
            facts[name] = package.runtime_version or package.version
    if torch := environment.packages.get("torch"):
        facts |= {"build": _built_for(torch), "torch_cuda": torch.cuda}
    return facts


def _yes_or_no(value: bool) -> str:
    return "yes" if value else "no"


def _gpu_name(gpu: Gpu) -> str:
    return f"{gpu.name} (sm_{''.join(map(str, gpu.capability))})" if gpu.capability else gpu.name


def _built_for(torch: InstalledPackage) -> str | None:
    if torch.runtime_version is None:
        return None
    if torch.hip:
        return "ROCm"
    if torch.cuda:
        return "CUDA"
    return "XPU" if torch.xpu else "CPU"
