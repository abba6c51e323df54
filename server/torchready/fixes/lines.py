"""Fixes for the rules whose fault lies in how a line is written."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import SYS_PLATFORM
from torchready.fixes.pins import capped
from torchready.fixes.syntax import after, instead, removal, requirement_edits
from torchready.model.finding import Finding
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.requirement import BadLine
from torchready.model.text import Edit, Span
from torchready.model.urls import redacted
from torchready.model.variant import cuda_version
from torchready.resolve.requirements import merged_requirement
from torchready.rules import (
    ignored_option,
    invalid_requirement,
    numpy_abi,
    platform_unsupported_package,
    wrong_package_name,
)
from torchready.rules.messages import listed


def _bad_line(draft: Draft, finding: Finding) -> BadLine:
    return next(line for line in draft.route.bad_lines if line.span == finding.span)


def _rewritten(draft: Draft, line: BadLine, title: str, also: Sequence[Edit] = ()) -> Iterator[DraftEdit]:
    """On a line of its own --index-url holds for everything, which is often more than was meant."""
    written = draft.text(line.statement) if line.statement else ""
    if len(redacted(written).split()) != len(written.split()):
        # A password holds a space, and its parts would land on two lines.
        return
    gentler = tuple(re.sub(r"^(--index-url|-i)\b", "--extra-index-url", text) for text in line.rewritten)
    for lines in dict.fromkeys((line.rewritten, gentler)):
        if lines and line.statement:
            yield DraftEdit(title, draft.edited([instead(draft, line.statement, line.syntax, lines), *also]))


def _respell(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    line = _bad_line(draft, finding)
    title = f"Write {redacted(line.rewritten[0])}" if len(line.rewritten) == 1 else "Give each part a line of its own"
    return _rewritten(draft, line, title)


def _move_option(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """The same option often stands on each line of the trio, and is needed once."""
    ignoring = [line for line in draft.route.bad_lines if line.kind == "ignored-option" and line.statement]
    own = _bad_line(draft, finding)
    first, *repeats = [line for line in ignoring if line.rewritten[:-1] == own.rewritten[:-1]] or [own]
    bare = [Edit(line.statement, line.rewritten[-1]) for line in repeats if line.statement]
    return _rewritten(draft, first, "Give the option a line of its own", bare)


def _rename(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    line = next(line for line in draft.route.lines if line.name_span == finding.span)
    meant = draft.context.matrix.packages.misnamed[line.name]
    if any(other.name == meant and not other.constraint for other in draft.install.prediction.lines):
        whole = line.span._replace(end=line.marker_span.end)
        yield DraftEdit(
            f"Remove it, as {meant} is listed too", draft.edited([removal(draft, whole, line.entry_span, line.syntax)])
        )
    yield DraftEdit(f"Rename it to {meant}", draft.edited([Edit(line.name_span, meant)]))


def _limit_to_systems(draft: Draft, _finding: Finding) -> Iterator[DraftEdit]:
    if draft.route.installer == "conda":
        return
    edits, names = [], []
    for line in platform_unsupported_package.misplaced(draft.install):
        systems = platform_unsupported_package.systems_with(line, draft.install)
        condition = " or ".join(f'sys_platform == "{SYS_PLATFORM[system]}"' for system in systems)
        edits += requirement_edits(draft, line, None, condition)
        names += [SYSTEM_NAMES[system] for system in systems]
    yield DraftEdit(f"Install {'it' if len(edits) == 1 else 'them'} only on {listed(names)}", draft.edited(edits))


def _cap_numpy(draft: Draft, _finding: Finding) -> Iterator[DraftEdit]:
    numpy = merged_requirement("numpy", draft.install.prediction.lines)
    edits = []
    for line in numpy.lines:
        allows_numpy1 = numpy_abi.admits_major(merged_requirement("numpy", [line]), 1)
        if not allows_numpy1 or line == numpy.line:
            edits += requirement_edits(draft, line, capped(draft, line, "<2") if allows_numpy1 else "<2", None)
    if not numpy.line and (torch := draft.install.requirements["torch"].line):
        edits.append(after(draft, torch.entry_span, torch.syntax, ["numpy<2"]))
    yield DraftEdit("Cap NumPy below 2", draft.edited(edits), changes_version=True)


def declare_cuda(draft: Draft) -> Iterator[DraftEdit]:
    """For pixi, whose solver takes CUDA builds only when the project says that the machine has a driver."""
    from torchready.formats.toml_positions import toml_of

    if draft.route.installer != "pixi":
        return
    document, install = draft.document(draft.route.path), draft.install
    cuda = cuda_version(install.solution.torch.variant) if install.solution else None
    table = (*(("tool", "pixi") if document.path.endswith("pyproject.toml") else ()), "system-requirements")
    toml, line = toml_of(document), f'cuda = "{cuda[0]}"' if cuda else None
    end = len(document.text.rstrip())
    place = toml.end_of_table(*table)
    lines = [line] if place else ["", f"[{'.'.join(table)}]", line]
    edit = Edit(place or Span(document.path, end, end), "".join(f"{document.newline}{text}" for text in lines))
    yield from [DraftEdit(f"Add {line} under [{'.'.join(table)}]", draft.edited([edit]))] if line else ()


LINE_FIXES: Mapping[str, Callable[[Draft, Finding], Iterator[DraftEdit]]] = {
    invalid_requirement.NAME: _respell,
    ignored_option.NAME: _move_option,
    wrong_package_name.NAME: _rename,
    platform_unsupported_package.NAME: _limit_to_systems,
    numpy_abi.NAME: _cap_numpy,
}
