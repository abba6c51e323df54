"""Moving the pages, labels and URLs that the files name, so that they are the ones for a build of torch."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

from torchready.backends.target import Target, platform_target
from torchready.fixes.add_ons.audience import other_platforms, torch_on
from torchready.fixes.add_ons.choosing import (
    TorchOn,
    exactly,
    is_overtaken,
    label_asked_for,
    release_in,
    releases_asked_for,
)
from torchready.fixes.add_ons.writing import PIP_SYNTAXES, page_option, replace_address
from torchready.fixes.draft import Draft
from torchready.fixes.editable import is_user_option
from torchready.fixes.markers import MarkerSplit, join_markers, split_by_processor
from torchready.fixes.syntax import (
    NotEditable,
    insert_after,
    option_text,
    remove_entry,
    requirement_edits,
    requirement_text,
    rewrite_requirement,
)
from torchready.formats.requirement import parse_marker
from torchready.matrix.add_on_labels import AddOnPage, BuildTag, label_of_wheel, read_label, read_page, read_wheel_url
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.values import satisfies
from torchready.model.machine import Python
from torchready.model.requirement import InstallerOption, Manifest, RequirementLine
from torchready.model.text import Edit
from torchready.model.urls import file_name
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.add_on_wheels import AddOnWheel, is_tied_to_torch, page_for

_PLATFORMS_BY_TAG = {
    r"linux\w*_x86_64": "linux-x86_64",
    r"linux\w*_aarch64": "linux-aarch64",
    "win_amd64": "windows-x86_64",
}


def specifier_edits(draft: Draft, line: RequirementLine, specifier: str, split: MarkerSplit | None) -> list[Edit]:
    """Give a line another specifier, everywhere or on the changed side of a split."""
    if split is None:
        return requirement_edits(draft, line, specifier)
    new, old = (
        requirement_text(draft, line, specifier, split.changed),
        requirement_text(draft, line, None, split.unchanged),
    )
    return rewrite_requirement(draft, line, [new, old])


def is_for(tag: BuildTag, torch: TorchOn) -> bool:
    """Tell whether a tag suits a torch, and names no other minor version of CUDA either."""
    return torch.suits(tag) and (cuda_version(torch.variant) or ())[: len(tag.cuda)] == tag.cuda


class AddOnMove:
    """The edits to one route's pages, labels and URLs after which they are for `torch`."""

    def __init__(
        self,
        draft: Draft,
        torch: TorchOn,
        split: MarkerSplit | None = None,
        *,
        may_change_version: bool,
        command: Manifest | None = None,
    ) -> None:
        """`command` is another install whose entries move in place of the route's, as it shares the route's torch."""
        self._draft = draft
        self._matrix = draft.matrix
        self._torch = torch
        self._split = split
        self._may_change_version = may_change_version
        written = command or draft.route
        self._options = [
            option for option in written.options if command or not is_user_option(option, draft.route, draft.project)
        ]
        self._all_lines = [line for line in written.lines if self._matrix.packages.has_gpu_code(line.name)]
        self._lines = [line for line in self._all_lines if torch.target.applies(line.marker)]

    def steps(self, name: str | None = None) -> Iterator[Callable[[], list[Edit]]]:
        """Yield a function for each thing that moves as one, for all add-ons or for one. Each may raise NotEditable."""
        on_pages: set[RequirementLine] = set()
        for names in dict.fromkeys(page.names for _, page in self._stale_pages):
            lines = [line for line in self._lines if line.name in names and not line.url]
            on_pages.update(lines)
            if name is None or name in names or not names:
                yield partial(self._page_edits, names, lines)
        for line in self._lines:
            if name in (None, line.name) and line not in on_pages and not line.url and self._has_stale_label(line):
                yield partial(
                    self._line_edits, line, self._keeping(read_label(line.name, label_asked_for(line), self._matrix))
                )
        for entry, package, url in self._wheel_urls():
            if name in (None, package) and self._torch.target.applies(entry.marker):
                yield partial(self._url_edits, entry, package, url)

    def urls_for_other_machines(self) -> list[Edit]:
        """Move the URLs under the markers of other Pythons and platforms, as their torch moves too."""
        entries = [entry for entry in self._wheel_urls() if not self._torch.target.applies(entry[0].marker)]
        return [edit for entry in entries for edit in self._url_edits(*entry)]

    # Pages

    @cached_property
    def _pages(self) -> list[tuple[InstallerOption, AddOnPage]]:
        """Each page once, though several packages may be bound to it."""
        options = {option.value_span or option: option for option in self._options if not label_of_wheel(option.value)}
        pages = ((option, read_page(option.value, self._matrix)) for option in options.values())
        return [(option, page) for option, page in pages if page]

    @cached_property
    def _stale_pages(self) -> list[tuple[InstallerOption, AddOnPage]]:
        return [(option, page) for option, page in self._pages if self._is_stale(option, page)]

    def _is_stale(self, option: InstallerOption, page: AddOnPage) -> bool:
        if not self._torch.target.applies(option.marker):
            # It is another platform's, which keeps its variant, and under a split its torch too.
            return self._split is None and not self._torch.suits(BuildTag(page.tag.torch))
        torch = self._torch_for(option, page)
        if not torch.suits(page.tag):
            return True
        # Another CUDA of the same major version mostly works, so the page stays unless there is a better one.
        return not is_for(page.tag, torch) and any(torch.wheels(name) for name in page.names)

    def _torch_for(self, option: InstallerOption, page: AddOnPage) -> TorchOn:
        """Return the build that a page is to be for. A CPU page beside a GPU's is for the machines without one."""
        has_gpu_page = any(other.names == page.names and other.tag.cuda for _, other in self._pages)
        is_for_others = not self._torch.target.applies(option.marker) or has_gpu_page
        if is_for_others and page.tag.accelerator == accelerator("cpu"):
            return self._torch._replace(variant="cpu")
        return self._torch

    def _page_edits(self, names: frozenset[str], lines: Sequence[RequirementLine]) -> list[Edit]:
        """Move the pages of one maker, with the lines of the packages that are on them."""
        edits: list[Edit] = []
        keeping: list[TorchOn] = []
        served = [line.name for line in lines] or names
        pages = [(option, page) for option, page in self._pages if page.names == names]
        present = {option.value for option, page in pages if (option, page) not in self._stale_pages}
        for option, page in pages:
            if (option, page) not in self._stale_pages:
                continue
            address = self._address(option, page, lines)
            others = [other for other in self._keeping(page.tag) if other.target.applies(option.marker)]
            if others := [other for other in others if any(map(other.wheels, served))]:
                keeping += others
                edits += [] if address in present else [self._second_page(option, address)]
            elif address in present and option.syntax in PIP_SYNTAXES and option.span and option.entry_span:
                edits.append(remove_entry(self._draft, option.span, option.entry_span, option.syntax))
            else:
                edits.append(replace_address(self._draft, option.value_span, option.value, address))
            present.add(address)
        return [*edits, *(edit for line in lines for edit in self._line_edits(line, keeping))]

    def _address(self, option: InstallerOption, page: AddOnPage, lines: Sequence[RequirementLine]) -> str:
        torch = self._torch_for(option, page)
        if page.names:
            if lines and not any(wheel.page for line in lines for wheel in torch.wheels(line.name)):
                # An address that only has the right form would end the finding, and the page may not exist.
                raise NotEditable
            name = lines[0].name if lines else min(page.names)
            address = page_for(name, torch.release, torch.variant, torch.target, self._matrix)
        else:
            address = self._vendors_index(option, torch)
        if address is None:
            raise NotEditable
        if option.kind != "find-links" and not option.flat and not option.value.endswith(".html") and page.names:
            # It is used as an index, which lies one level above the package's page.
            return address.removesuffix(f"{min(page.names)}/")
        return address

    def _vendors_index(self, option: InstallerOption, torch: TorchOn) -> str | None:
        """Return a vendor's index for another CUDA, where the project has chosen that vendor already."""
        table = AddOnTable(self._matrix)
        for line in self._lines:
            for rebuild in table.rebuilds(line.name, torch.target.os, torch.release, torch.variant):
                if rebuild.is_vendors and option.value.startswith(rebuild.address.partition(torch.variant)[0]):
                    return rebuild.address
        return None

    def _second_page(self, option: InstallerOption, address: str) -> Edit:
        if option.syntax not in PIP_SYNTAXES or option.entry_span is None:
            raise NotEditable
        return insert_after(self._draft, option.entry_span, option.syntax, [option_text("-f", address)])

    def _keeping(self, tag: BuildTag) -> list[TorchOn]:
        """Return the torch of each other platform for which a page or a label is right, and will stay so."""
        unchanged = parse_marker(self._split.unchanged) if self._split else None
        keeping = []
        for target in other_platforms(self._draft):
            torch = torch_on(self._draft, target)
            if torch is None or not torch.suits(tag) or torch[:2] == self._torch[:2]:
                continue
            if torch.release == self._torch.release or (unchanged and target.applies(unchanged)):
                keeping.append(torch)
        return keeping

    # Lines

    def _has_stale_label(self, line: RequirementLine) -> bool:
        label = label_asked_for(line)
        if not label or not (is_tied_to_torch(line.name, self._matrix) or self._torch.wheels(line.name)):
            return False
        tag = read_label(line.name, label, self._matrix)
        is_makers_label = any(wheel.needs_label for wheel in self._torch.wheels(line.name))
        return not self._torch.suits(tag) or (
            is_makers_label and tag.cuda not in ((), cuda_version(self._torch.variant))
        )

    def _wheel_for(self, name: str, releases: str, torch: TorchOn) -> AddOnWheel | None:
        wheels = torch.wheels(name, releases)
        return wheels[0] if wheels and (self._may_change_version or satisfies(wheels[0].release, releases)) else None

    def _line_edits(self, line: RequirementLine, keeping: Sequence[TorchOn]) -> list[Edit]:
        """Make a line take the wheel on the new page, while the platforms that are `keeping` the old one still do."""
        releases, has_label = releases_asked_for(line), bool(label_asked_for(line))
        wheel = self._wheel_for(line.name, releases, self._torch)
        keeping = [other for other in keeping if other.target.applies(line.marker) and other.wheels(line.name)]
        if wheel is None or wheel.page is None:
            if has_label or keeping:
                raise NotEditable
            return []
        if keeping:
            return self._lines_for_two_pages(line, wheel, keeping)
        is_bound = any(option.package == line.name for option, _ in self._pages)
        needs_pin = self._may_change_version and not is_bound and is_overtaken(wheel, line, self._matrix)
        if satisfies(wheel.release, releases) and not needs_pin:
            return requirement_edits(self._draft, line, exactly(wheel, with_label=True)) if has_label else []
        return specifier_edits(self._draft, line, exactly(wheel, with_label=has_label), self._split)

    def _lines_for_two_pages(self, line: RequirementLine, wheel: AddOnWheel, keeping: Sequence[TorchOn]) -> list[Edit]:
        """Name each side's wheel by its label, since an installer takes the highest label on any page."""
        sides = [(wheel, self._split or split_by_processor(self._torch.target))]
        for other in keeping:
            old = other.wheels(line.name, releases_asked_for(line))[0]
            if other.target.os == "macos" or not self._torch._replace(target=other.target).wheels(line.name):
                # The new page has nothing for that platform.
                continue
            if not old.label:
                raise NotEditable
            if not label_asked_for(line) and (wheel.release, wheel.label) > (old.release, old.label):
                sides.append((old, split_by_processor(other.target)))
        texts = [
            requirement_text(self._draft, line, exactly(one, with_label=True), split.changed) for one, split in sides
        ]
        rest = requirement_text(self._draft, line, None, join_markers(*(split.unchanged for _, split in sides)))
        return rewrite_requirement(self._draft, line, [*texts, rest])

    # URLs

    def _wheel_urls(self) -> Iterator[tuple[RequirementLine | InstallerOption, str, str]]:
        """Yield each line and each of uv's sources that names a wheel, with the package and the URL."""
        for line in self._all_lines:
            if line.url and "://" in line.url:
                yield line, line.name, line.url
        for option in self._options:
            if option.package and self._matrix.packages.has_gpu_code(option.package) and "://" in option.value:
                yield option, option.package, option.value

    def _url_edits(self, entry: RequirementLine | InstallerOption, name: str, url: str) -> list[Edit]:
        tag = read_wheel_url(name, url, self._matrix)
        if tag is None:
            return []
        target = _target_of_wheel(url, self._torch.target)
        if self._split and target.applies(parse_marker(self._split.unchanged)):
            return []
        torch = self._torch._replace(target=target)
        is_own_platform = target.platform == self._torch.target.platform
        if torch.suits(tag if is_own_platform else BuildTag(tag.torch, or_newer=tag.or_newer)):
            return []
        wheel = self._wheel_for(name, release_in(url), torch)
        if wheel and wheel.url:
            return [replace_address(self._draft, entry.span, url, wheel.url)]
        if wheel and wheel.page and isinstance(entry, RequirementLine) and entry.syntax in PIP_SYNTAXES:
            page = page_option(self._draft, entry, wheel.page)
            text = requirement_text(self._draft, entry, exactly(wheel, with_label=True), None)
            return [page, *rewrite_requirement(self._draft, entry, [text])]
        if is_own_platform:
            raise NotEditable
        # The check for regressions finds that this platform must keep its torch.
        return []


def _target_of_wheel(url: str, own: Target) -> Target:
    """Return the machine that a wheel is for. Its tags decide, where they name one Python or one platform."""
    *_, python_tag, abi_tag, platform_tag = file_name(url).split("-")
    python = own.python
    if (minor := re.fullmatch("cp3([0-9]+)", python_tag)) and abi_tag != "abi3":
        python = Python((3, int(minor[1])))
    for pattern, platform in _PLATFORMS_BY_TAG.items():
        if platform != own.platform and re.search(pattern, platform_tag):
            return platform_target(platform, python)
    return own._replace(python=python)
