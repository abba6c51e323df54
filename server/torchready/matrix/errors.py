"""Names the cause of an error's text, from the table in errors.json and the facts of this machine."""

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


class Wording(NamedTuple):
    when: Mapping[str, re.Pattern[str]]
    """Each of these facts must be known, and match in full."""
    cause: str
    next_step: str


class KnownError(NamedTuple):
    name: str
    patterns: tuple[re.Pattern[str], ...]
    wordings: tuple[Wording, ...]
    """The first that applies is used. The last has no condition."""
    source: str
    evidence: str
    rules: tuple[str, ...]
    """Those whose findings are this fault, seen in a project."""


class Explanation(NamedTuple):
    name: str
    cause: str
    next_step: str
    source: str
    evidence: str
    rules: tuple[str, ...] = ()


Errors = tuple[KnownError, ...]


def parse_errors(data: Any) -> Errors:
    """`data` is errors.json, decoded."""
    try:
        if data["schema"] != _SCHEMA:
            raise UserError(f"errors.json has schema {data['schema']}, and only {_SCHEMA} is known. Update torchready.")
        return tuple(map(_known_error, data["errors"]))
    except (AttributeError, KeyError, TypeError, re.error) as error:
        raise UserError(f"errors.json is damaged ({type(error).__name__}: {error}). Reinstall torchready.") from error


def _known_error(row: Any) -> KnownError:
    wordings = tuple(
        Wording(
            {fact: re.compile(pattern) for fact, pattern in case.get("when", {}).items()},
            case.get("cause", row["cause"]),
            case.get("next_step", row["next_step"]),
        )
        for case in [*row.get("cases", ()), row]
    )
    patterns = tuple(re.compile(pattern, re.IGNORECASE) for pattern in row["patterns"])
    return KnownError(row["name"], patterns, wordings, row["source"], row["evidence"], tuple(row.get("rules", ())))


def flattened(text: str) -> str:
    """As the tables' patterns expect it: undecorated, with every run of white space as one space."""
    return " ".join(_DECORATION.sub("", text).split())


def explain_error(
    errors: Errors, text: str, machine: Machine, environment: Environment | None, faults: Set[str] | None = None
) -> Explanation | None:
    """The first row that matches: the table puts causes ahead of the errors that follow from them.

    `faults` are the rules that the installed torch fails, where a check can judge it.
    """
    flat = flattened(text)
    for error in errors:
        for pattern in error.patterns:
            if found := pattern.search(flat):
                facts = _facts(machine, environment)
                facts.update((name, value) for name, value in found.groupdict().items() if value)
                if faults is not None and error.rules:
                    facts["seen_here"] = "no" if faults.isdisjoint(error.rules) else "yes"
                wording = next(wording for wording in error.wordings if _applies(wording, facts))
                cause, next_step = _fill(wording.cause, facts), _fill(wording.next_step, facts)
                return Explanation(error.name, cause, next_step, error.source, error.evidence, error.rules)
    return None


def _applies(wording: Wording, facts: Mapping[str, str]) -> bool:
    return all(fact in facts and pattern.fullmatch(facts[fact]) for fact, pattern in wording.when.items())


def _fill(template: str, facts: Mapping[str, str]) -> str:
    """A clause in square brackets is left out unless all its facts are known."""

    def clause(found: re.Match[str]) -> str:
        return found[1] if all(fact in facts for fact in _FACT.findall(found[1])) else ""

    return _FACT.sub(lambda found: facts.get(found[1], "unknown"), _OPTIONAL_CLAUSE.sub(clause, template))


def _facts(machine: Machine, environment: Environment | None) -> dict[str, str]:
    python = (environment.python if environment else None) or machine.python
    facts = {
        "os": SYSTEM_NAMES[machine.os],
        "arch": machine.arch,
        "glibc": machine.glibc,
        "toolkit": None if machine.toolkit == "none" else machine.toolkit,
        "compiler": next(map(str, machine.toolchain.compilers or ()), None),
        "python": str(python) if python else None,
        "bits": str(python.bits) if python else None,
        "gpus": " and ".join(dict.fromkeys(map(_gpu, machine.gpus or ()))) or None,
        "nvidia": None if machine.gpus is None else "yes" if machine.gpus else "no",
        "wsl": "yes" if machine.wsl else "no",
        "container": "yes" if machine.container else "no",
        "driver": machine.driver.version,
        "driver_state": machine.driver.state,
        "driver_cuda": dotted(machine.driver.cuda) if machine.driver.cuda else None,
        "driver_detail": machine.driver.detail or None,
        "driver_remedy": machine.driver.remedy or None,
        **{name: machine.env.get(name) for name in _VARIABLES},
    }
    if environment:
        facts["environment"] = environment.root
        for name in _PACKAGES:
            if package := environment.packages.get(name):
                facts[name] = package.runtime_version or package.version
        if torch := environment.packages.get("torch"):
            facts |= {"build": _build(torch), "torch_cuda": torch.cuda}
    return {name: value for name, value in facts.items() if value is not None}


def _gpu(gpu: Gpu) -> str:
    return f"{gpu.name} (sm_{''.join(map(str, gpu.capability))})" if gpu.capability else gpu.name


def _build(torch: InstalledPackage) -> str | None:
    if torch.runtime_version is None:
        return None
    return "ROCm" if torch.hip else "CUDA" if torch.cuda else "XPU" if torch.xpu else "CPU"
