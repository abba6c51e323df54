"""What can be typed next on a line of a requirements file, limited to what fits the machine."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchready.backends.registry import backend_of, required_backend
from torchready.matrix.values import version
from torchready.model.variant import variant_name
from torchready.resolve.add_on_wheels import is_tied_to_torch, wheels_for
from torchready.resolve.demands import demands_of, installable_releases, may_overlap
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution
from torchready.resolve.solve import fitting
from torchready.rules.add_on_advice import torch_to_advise_for
from torchready.rules.context import PredictedInstall

_BEFORE_A_VERSION = re.compile(
    r"""
    (?: .* [\[,] \s* (?=["']) )?    # earlier items of a TOML array
    [\s"']* (?P<name> [\w.-]+ ) \s*
    (?: \[ [^\]]* \] )?             # extras
    (?: [^;\#]* , )? \s*            # earlier specifiers
    (?P<operator> ===? | [<>~]= ) \s* (?P<typed> [\w.+]* )
    """,
    re.VERBOSE,
)
_BEFORE_AN_ADDRESS = re.compile(r"\s*(?P<flag>-f|--find-links|-i|--index-url|--extra-index-url)[ =]\s*(?P<typed>\S*)")
_BEFORE_AN_EXTRA = re.compile(r"""(?:.*["'])?\s*(?P<name>[\w.-]+)\[(?:[\w\s-]+,)*\s*(?P<typed>[\w-]*)""")
_REST_OF_EXTRA = re.compile(r"[\w-]+")
_REST_OF_VERSION = re.compile(r"[\w.+*]+")
_REST_OF_ADDRESS = re.compile(r"\S+")
_NOT_FOR_THE_FILE = "; not for the file's other packages"

_Option = tuple[str, str]
"""A text and its detail."""


class Suggestion(NamedTuple):
    """One completion."""

    text: str
    detail: str
    before: int
    """How many characters it replaces before the cursor."""
    after: int
    """How many it replaces after the cursor. The whole word goes, or its end would be left stuck to the new one."""


def suggestions(before_cursor: str, after_cursor: str, install: PredictedInstall) -> list[Suggestion]:
    """Return the completions at the cursor, best first. `install` is what the file already asks for.

    Enter accepts a suggestion, so there are none for what could be meant as it stands, such as `2.5` or a whole
    address, and each one starts with what was typed.
    """
    if match := _BEFORE_AN_ADDRESS.fullmatch(before_cursor):
        if not _is_half_an_address(match["typed"], install):
            return []
        if match["flag"] in ("-f", "--find-links"):
            addresses = chain(_add_on_pages(install), _addresses(install, as_pages=True))
        else:
            addresses = chain(_addresses(install, as_pages=False))
        return _completing(match["typed"], _REST_OF_ADDRESS.match(after_cursor), addresses)
    if match := _BEFORE_A_VERSION.fullmatch(before_cursor):
        if _is_version(match["typed"]):
            return []
        name, with_labels = canonicalize_name(match["name"]), match["operator"] == "=="
        if name in install.matrix.family:
            versions = _versions(name, install, with_labels=with_labels)
        else:
            versions = _versions_of_other(name, install)
        return _completing(match["typed"], _REST_OF_VERSION.match(after_cursor), versions)
    if match := _BEFORE_AN_EXTRA.fullmatch(before_cursor):
        extras = [
            option for option in _extras(canonicalize_name(match["name"]), install) if option[0] != match["typed"]
        ]
        return _completing(match["typed"], _REST_OF_EXTRA.match(after_cursor), extras)
    return []


def _completing(typed: str, rest_of_word: re.Match[str] | None, options: Iterable[_Option]) -> list[Suggestion]:
    """Turn the texts that start with what was typed into suggestions, each with its first detail."""
    after = rest_of_word.end() if rest_of_word else 0
    by_text: dict[str, Suggestion] = {}
    for text, detail in options:
        if text.startswith(typed) and text not in by_text:
            by_text[text] = Suggestion(text, detail, before=len(typed), after=after)
    return list(by_text.values())


def _is_half_an_address(typed: str, install: PredictedInstall) -> bool:
    """Tell whether an address is unfinished, as "https://down" and ".../whl/cu" are, and ".../whl/cu124" is not."""
    indexes = install.matrix.indexes
    if typed.startswith(indexes.url):
        directory = typed.removeprefix(indexes.url)
        return directory in ("/c", "/cu", "/r", "/ro", "/roc", "/rocm", "/x", "/xp")
    tops = [
        indexes.url,
        *(vendor.address(folder) for vendor in indexes.vendors.values() for folder in vendor.folders or [""]),
    ]
    return any(top.startswith(typed) and typed.rstrip("/") != top.rstrip("/") for top in tops)


def _is_version(typed: str) -> bool:
    try:
        version(typed)
    except InvalidVersion:
        return False
    return True


def _solutions(install: PredictedInstall, typed: str | None = None) -> Iterator[tuple[Solution, bool]]:
    """Yield what fits the machine, each with whether it suits the file's other packages. Those that do come first.

    All are within the file's pin on torch, unless nothing is. `typed` is the package whose version is being written.
    """
    wanted = [MergedRequirement(typed)] if typed else []
    pins = {
        name: MergedRequirement(name, requirement.public_specifier)
        for name, requirement in install.requirements.items()
        if name != typed and (requirement.specifier or name in install.others_to_solve_for)
    }
    others = install.solve_request.others if install.requirements else install.others
    others = {name: other for name, other in others.items() if name != typed}
    torch = [pins["torch"]] if "torch" in pins else []
    has_company = bool(others or pins.keys() - {"torch"})
    if has_company:
        suiting = _newest_first(fitting(install.target, install.matrix, *pins.values(), *wanted, others=others))
        for solution in sorted(suiting, key=_misfits):
            yield solution, not _misfits(solution)
    alone = _newest_first(fitting(install.target, install.matrix, *torch, *wanted))
    for solution in alone or _newest_first(fitting(install.target, install.matrix, *wanted)):
        yield solution, not has_company


def _newest_first(solutions: Iterable[Solution]) -> list[Solution]:
    return sorted(
        solutions, key=lambda solution: (not solution.is_inferred, version(solution.torch.release)), reverse=True
    )


def _misfits(solution: Solution) -> int:
    return sum(choice.misfits for choice in solution.others.values())


def _versions(name: str, install: PredictedInstall, *, with_labels: bool) -> Iterator[_Option]:
    target = install.target
    for solution, suits_file in _solutions(install, name):
        build, torch = solution.builds.get(name), solution.torch
        if build is None:
            continue
        fits = f", fits your {target.gpu_names}" if required_backend(target) else ""
        fits += "" if suits_file else _NOT_FOR_THE_FILE
        for_torch = "" if name == "torch" else f" for torch {torch.release}"
        index = f"the {torch.directory} index" if torch.directory else install.matrix.indexes.name_of(torch)
        source = "PyPI" if solution.on_pypi else index
        yield build.release, f"{variant_name(torch.variant)}{for_torch} from {source}{fits}"
        if with_labels and build.label:
            yield build.full_version, f"from {index}{for_torch}{fits}"


def _versions_of_other(name: str, install: PredictedInstall) -> Iterator[_Option]:
    """Yield an add-on's releases with a wheel for the file's torch, or a dependent's that admit its pin on torch."""
    target, matrix, torch = install.target, install.matrix, torch_to_advise_for(install, name)
    if not matrix.packages.is_followed(name):
        return
    if is_tied_to_torch(name, matrix):
        wheels = wheels_for(name, torch.release, torch.variant, target, matrix) if torch and torch.variant else []
        yield from ((wheel.release, f"has a wheel for {torch}") for wheel in wheels)
        return
    pin = install.requirements.get("torch", MergedRequirement("torch")).public_specifier
    for release in installable_releases(name, target, matrix):
        demands = demands_of(OtherPackage(name, release), release, target, matrix) or ()
        on_torch = [demand for demand in demands if demand.name == "torch"]
        if may_overlap((pin, *(demand.specifier for demand in on_torch))):
            yield release, f"requires {on_torch[0]}" if on_torch else ""


def _addresses(install: PredictedInstall, *, as_pages: bool) -> Iterator[_Option]:
    """Yield the indexes that have a fitting build, or for `-f` their pages for each package."""
    for solution, suits_file in _solutions(install):
        torch, indexes = solution.torch, install.matrix.indexes
        vendor = indexes.vendor_index_of(torch)
        if not (torch.directory or vendor):
            continue
        address = indexes.address_of(torch)
        detail = f"has torch {torch.full_version}{'' if suits_file else _NOT_FOR_THE_FILE}"
        if vendor:
            if as_pages == (vendor.form == "files"):
                yield address, detail
        elif not as_pages:
            yield address, detail
        # A page has one package, and such a build needs others from its index.
        elif not backend_of(torch.variant).needs_own_index:
            for name in install.matrix.packages.with_index_builds:
                yield f"{address}/{name}/", detail


def _extras(name: str, install: PredictedInstall) -> Iterator[_Option]:
    """Yield the extras that bring a package's kernels for this machine's GPUs."""
    target, matrix = install.target, install.matrix
    backend = required_backend(target)
    if backend is None or not backend.needs_own_index or name not in matrix.family:
        return
    for solution in fitting(target, matrix, MergedRequirement(name)):
        if build := solution.builds.get(name):
            for extra in backend.extras_for(build, target, matrix):
                yield extra, f"supports your {target.gpu_names}, on {matrix.indexes.name_of(build)}"


def _add_on_pages(install: PredictedInstall) -> Iterator[_Option]:
    """Yield the makers' pages that have the file's add-ons for its torch."""
    for name in filter(install.matrix.packages.has_gpu_code, install.others):
        torch = torch_to_advise_for(install, name)
        if torch is None or torch.variant is None:
            continue
        for wheel in wheels_for(name, torch.release, torch.variant, install.target, install.matrix):
            if wheel.page:
                yield wheel.page, f"has {name} for {torch}"
