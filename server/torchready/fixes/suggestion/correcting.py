"""The commands to run in place of pasted ones that would go wrong."""

import re
from collections.abc import Iterator, Sequence

from torchready.checker.route import RouteResult
from torchready.fixes.device_extras import is_device_extra
from torchready.fixes.suggestion.choosing import as_written
from torchready.fixes.suggestion.search import Wish, search
from torchready.fixes.syntax import with_extras
from torchready.formats.requirements_txt import parse_requirements
from torchready.formats.shell import Word, statements
from torchready.formats.source_text import SourceText
from torchready.installers import PROFILES
from torchready.matrix.add_on_labels import read_page
from torchready.matrix.matrix import Matrix
from torchready.model.finding import Fix
from torchready.model.requirement import TORCH_BACKEND, BadLine, InstallerOption, Manifest
from torchready.model.shell import is_portable
from torchready.model.text import Document, LineMap
from torchready.model.toolchain import is_conda_cuda
from torchready.model.urls import host_and_path, redacted
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import merged_requirement
from torchready.rules import cpu_only_build
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

_MOST_PACKAGES = 60
"""More would make a command that nobody reads."""
_PROGRAM = re.compile(r"(?i)(?:.*[/\\])?(?:pip[0-9.]*|python[0-9.]*|py|uv|sudo)(?:\.exe)?|(?!PIP_|UV_)\w+=.*")
"""What a command may start with: an installer, its Python, or a variable such as MAX_JOBS."""
_NEEDLESS_FLAG = re.compile(r"-[Uqv]+|--(?:upgrade|quiet|verbose|force-reinstall|no-cache(?:-dir)?|no-build-isolation)")
"""Exact pins, and the right way to build, do what these were for."""
_WITH_LONG_DASH = r"[\u2010-\u2015\u2212]-?(?:(?:extra-)?index-url|find-links|upgrade|[ifU])"
"""A flag as a blog shows it. The address after it is a bad line too, and is judged as a source."""
_KEPT_FLAGS = ("--user", "--system", "--break-system-packages")
_CHOOSES_CONDAS_BUILD = ("pytorch-cuda", "cpuonly", "pytorch-gpu", "pytorch-cpu")


def correction(results: Sequence[RouteResult], document: Document, context: CheckContext) -> list[Fix] | None:
    """Return what `suggest` gives for the packages of some installs, or no fix where it gives nothing.

    Return None if the installs say more than those commands could keep.
    """
    # What a missing file would install is not known, so its command stays as it is.
    results = [result for result in results if result.route.lines or not result.route.unreadable_files]
    if not 0 < sum(len(result.route.lines) + len(result.route.bad_lines) for result in results) <= _MOST_PACKAGES:
        return None
    invocations = [_invocation(result.install, document) for result in results]
    words = _requirements(results)
    if None in invocations or not words:
        return None
    if not all(is_portable(word) and redacted(word) == word for word in words.values()):
        return None
    first = next((result for result in results if result.install.requirements), results[0])
    install = first.install
    profile = install.installer if install.installer.source_editor else PROFILES["pip"]
    wish = Wish(words, profile, may_move=True)
    if install.requirements and cpu_only_build.NAME not in first.failing_rules:
        wish = wish._replace(variants=install.solve_request.variants, is_for_cpu=install.asks_for_cpu)
    outcome = search(wish, context.for_route(first.route))
    if outcome.trial is None:
        return []
    own = next(filter(None, invocations), None)
    usual = f"{profile.pip_command} install"
    commands = [command.replace(usual, own, 1) if own else command for command in outcome.trial.commands]
    without = f", which leaves out {listed(outcome.left_out)}" if outcome.left_out else ""
    releases = (install.torch.release, outcome.solution.torch.release) if install.torch and outcome.solution else ()
    moves = len(set(releases)) != 1
    return [
        Fix(
            f"Run this {_in_place_of(results, document)}{without}",
            (),
            changes_version=moves,
            command="\n".join(commands),
        )
    ]


def _in_place_of(results: Sequence[RouteResult], document: Document) -> str:
    """Name the lines that the commands replace, if the text has others."""
    if results[0].route.role != "command" or len(list(statements(SourceText.of(document), "any"))) == len(results):
        return "instead"
    numbers = [str(LineMap(document.text).position(result.route.root.offset)[0] + 1) for result in results]
    if results[0].route.root.locks:
        return f"in place of the commands of {results[0].route.tool}"
    return f"in place of {'line' if len(set(numbers)) == 1 else 'lines'} {listed(numbers, most=_MOST_PACKAGES)}"


def _requirements(results: Sequence[RouteResult]) -> dict[str, str]:
    """Return each package without the build that was chosen for it. Of two commands that pin it, the later counts."""
    words: dict[str, str] = {}
    for result in results:
        for name, word in _without_builds(result.install):
            if word != name or name not in words:
                words[name] = word
    return words


def _without_builds(install: PredictedInstall) -> Iterator[tuple[str, str]]:
    packages = install.matrix.packages
    lines = [*install.prediction.lines, *(line for bad in install.route.bad_lines for line in _meant_by(bad).lines)]
    for name, word in as_written(lines).items():
        requirement = merged_requirement(name, lines)
        if install.installer.uses_conda and name not in packages.family:
            continue
        if requirement.url and name in install.requirements and name in install.solve_request.requirements:
            requirement = install.solve_request.requirements[name]
        elif requirement.url:
            yield name, word
            continue
        meant = packages.misnamed.get(name, name)
        extras = [extra for extra in requirement.extras if not is_device_extra(extra)]
        yield meant, with_extras(meant, extras) + requirement.public_specifier


def _meant_by(line: BadLine) -> Manifest:
    """Read a line that pip refuses, such as `torch=2.5.1`, as it was meant."""
    return parse_requirements(Document(line.span.path, "\n".join(line.rewritten)))


def _invocation(install: PredictedInstall, document: Document) -> str | None:
    """Return how a command starts its installer, such as `py -m pip install --user`, or "" for the usual way.

    Return None for an install with more than packages and well-known sources, such as a file or a mirror.
    """
    root, matrix = install.route.root, install.matrix
    if root.uv_interface == "project" or any(line.hashed for line in root.lines):
        return None
    if not all(line.rewritten or re.fullmatch(_WITH_LONG_DASH, line.text) for line in root.bad_lines):
        return None
    options = [*root.options, *(option for line in root.bad_lines for option in _meant_by(line).options)]
    if not all(_is_replaceable(option, matrix) for option in options):
        return None
    if install.installer.uses_conda:
        others = [line.name for line in root.lines if line.name not in (*matrix.family, *_CHOOSES_CONDAS_BUILD)]
        return "" if all(map(is_conda_cuda, others)) else None
    if install.route.role != "command" or root.locks:
        return ""
    in_order = statements(SourceText.of(document), "any")
    words = next((words for words in in_order if words[0].span.start == root.offset), None)
    return _invocation_in(words, install, document) if words and _PROGRAM.fullmatch(words[0].text) else None


def _invocation_in(words: Sequence[Word], install: PredictedInstall, document: Document) -> str | None:
    root = install.route.root
    verb = next((word for word in words if word.text == "install"), words[-1])
    spans = [*(line.entry_span for line in root.lines), *(option.span for option in root.options if option.span)]
    spans += [line.statement for line in root.bad_lines if line.statement]
    arguments = (word for word in words if word.span.start > verb.span.start)
    others = [word.text for word in arguments if not any(span.start <= word.span.start < span.end for span in spans)]
    kept = [word for word in others if not _NEEDLESS_FLAG.fullmatch(word)]
    start = document.text[root.offset : verb.span.end]
    if "\n" in start or not set(kept) <= set(_KEPT_FLAGS):
        return None
    return " ".join([start, *kept])


def _is_replaceable(option: InstallerOption, matrix: Matrix) -> bool:
    """Tell whether a source only chooses a build: it is PyTorch's, a vendor's, an add-on's makers', or a channel."""
    indexes, (host, _) = matrix.indexes, host_and_path(option.value)
    if option.kind == "channel" or option.setting == TORCH_BACKEND or host in indexes.hosts:
        return True
    return any(host in vendor.hosts for vendor in indexes.vendors.values()) or bool(read_page(option.value, matrix))
