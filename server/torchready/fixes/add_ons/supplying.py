"""The ways to cure one add-on's finding with torch as it is: the right page or URL, or else a build that sees torch."""

from collections.abc import Iterator
from contextlib import suppress

from torchready.fixes.add_ons.audience import other_platforms, split_for_wheel, torch_on
from torchready.fixes.add_ons.building import (
    builds_against_torch,
    has_static_metadata,
    local_build_against_torch,
    with_torch_for_build,
)
from torchready.fixes.add_ons.choosing import (
    TorchOn,
    exactly,
    is_overtaken,
    label_asked_for,
    releases_asked_for,
    torch_of,
)
from torchready.fixes.add_ons.moving import AddOnMove
from torchready.fixes.add_ons.writing import form_of, is_shared, url_edits, with_page
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import split_by_processor
from torchready.fixes.pins import PinStrictness, add_beside, pin_edits
from torchready.fixes.sources.addresses import keeps_to_private_sources
from torchready.fixes.syntax import NotEditable, requirement_edits, requirement_text, rewrite_requirement
from torchready.matrix.add_on_labels import label_of_wheel
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.values import satisfies, series
from torchready.model.building import LocalBuild
from torchready.model.finding import Finding
from torchready.model.requirement import RequirementLine
from torchready.resolve.add_on_supply import Supply
from torchready.resolve.add_on_wheels import AddOnWheel
from torchready.resolve.solution import Solution
from torchready.rules.add_on_advice import move_to_wheel, supplies, torch_beside, wheel_to_take
from torchready.rules.built_for import release_for
from torchready.rules.context import PredictedInstall

_A_FUTURE_RELEASE = "9999"
_MOST_WHEELS = 4
"""Each is one more draft to check, and where the first few fail, the cause is not the release."""


def line_of(name: str | None, install: PredictedInstall) -> RequirementLine | None:
    """Return the line that asks for a package. Of several, that is one which pins it."""
    lines = [line for line in install.prediction.lines if line.name == name and not line.constraint]
    return max(lines, key=lambda line: bool(line.url or line.specifier), default=None)


def local_build_of(finding: Finding, draft: Draft) -> LocalBuild | None:
    """Return the project of the workspace whose build a finding is about."""
    for local in draft.route.local_builds:
        if finding.span in (local.span, local.build.imports_torch, local.build.requires_span):
            return local
    return None


def supply_of(name: str | None, install: PredictedInstall) -> Supply | None:
    """Return how an install gets a package, which a repository's line may know under another name."""
    return next((one for one in supplies(install) if name == (one.name if one.required_by else one.line.name)), None)


def ways_to_supply(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    if local := local_build_of(finding, draft):
        yield from local_build_against_torch(draft, local)
    elif (name := finding.data.package) and not draft.install.torch_is_wrong:
        # Where torch has to change, the wheel is chosen after that.
        pinned = _with_installed_torch_pinned(draft, name)
        for step in _ways_for_add_on(pinned or draft, name):
            yield step._replace(title=f"{step.title}, and pin that torch", changes_version=True) if pinned else step


def _with_installed_torch_pinned(draft: Draft, name: str) -> Draft | None:
    """Pin the installed torch where a fresh install would take another, since one wheel must suit both."""
    install = draft.install
    installed, requirement = torch_beside(install, name), install.requirements.get("torch")
    if installed is None or install.torch is None or series(installed.version) == series(install.torch.version):
        return None
    if requirement is None or requirement.line is None or not installed.official:
        raise NotEditable
    if requirement.line.name != "torch":
        return draft.edited([add_beside(draft, requirement.line, f"torch=={installed.release}", None)])
    return draft.edited(requirement_edits(draft, requirement.line, f"=={installed.release}"))


def _ways_for_add_on(draft: Draft, name: str) -> Iterator[DraftEdit]:
    torch = torch_of(draft.install)
    if torch is None:
        return
    yield from _corrections(draft, name, torch, may_change_version=False)
    if listed := _with_own_line(draft, name):
        yield from _Ways(*listed, torch).ways()
    yield from _corrections(draft, name, torch, may_change_version=True)


def _corrections(draft: Draft, name: str, torch: TorchOn, *, may_change_version: bool) -> Iterator[DraftEdit]:
    """Correct the page, the label or the URL that is written."""
    with suppress(NotEditable):
        steps = AddOnMove(draft, torch, may_change_version=may_change_version).steps(name)
        if edits := [edit for step in steps for edit in step()]:
            release = "a release of " if may_change_version else ""
            yield DraftEdit(f"Use {release}{name} as it is built for {torch}", draft.edited(edits), may_change_version)


def _with_own_line(draft: Draft, name: str) -> tuple[Draft, RequirementLine] | None:
    """Return a package's line. One that another package pulls in is given a line beside that package's."""
    other = draft.install.others.get(name)
    if line_of(name, draft.install) is None and other and other.line and other.line.syntax not in ("table", "fixed"):
        draft = draft.edited([add_beside(draft, other.line, name, None)])
    line = line_of(name, draft.install)
    return (draft, line) if line else None


class _Ways:
    """The edits that add a source or a setting for one line."""

    def __init__(self, draft: Draft, line: RequirementLine, torch: TorchOn) -> None:
        self._draft = draft
        self._line = line
        self._torch = torch
        self._releases = releases_asked_for(line)

    def ways(self) -> Iterator[DraftEdit]:
        """Yield the wheel that the message names, then other wheels, other releases on PyPI, and last a build."""
        can_take_wheel = False
        for wheel in self._wheels()[:_MOST_WHEELS]:
            with suppress(NotEditable):
                yield self._holding_torch(self._with_wheel(wheel))
                can_take_wheel |= satisfies(wheel.release, self._releases)
        for specifier in self._other_releases():
            with suppress(NotEditable):
                edited = self._draft.edited(requirement_edits(self._draft, self._line, specifier))
                yield DraftEdit(f"Change to {self._line.name}{specifier}", edited, changes_version=True)
        # A build changes no version, and would so get ahead of what the message advises.
        if not can_take_wheel and not self._is_advised_to_move_torch():
            with suppress(NotEditable):
                yield from builds_against_torch(self._draft, self._line)

    def _is_advised_to_move_torch(self) -> bool:
        install = self._draft.install
        torch = install.requirements.get("torch")
        if torch is None or torch.is_pinned or self._line.url or "torch" in install.prediction.inherited:
            return False
        return move_to_wheel(install, self._line.name) is not None

    def _wheels(self) -> list[AddOnWheel]:
        install, line = self._draft.install, self._line
        if line.url and not label_of_wheel(line.url):
            # A repository or a folder is built on purpose, and its commit is not the release of any wheel.
            return []
        other, supply = install.others.get(line.name), supply_of(line.name, install)
        limits = ",".join(limit.specifier for limit in other.limits if limit.specifier) if other else ""
        wheels = [wheel for wheel in self._torch.wheels(line.name, self._releases) if satisfies(wheel.release, limits)]
        named = wheel_to_take(install, supply) if supply else None
        return sorted(wheels, key=lambda wheel: wheel != named)

    def _other_releases(self) -> Iterator[str]:
        """Yield the releases on PyPI that suit this torch, as triton-windows has, or that hold their own kernels."""
        install, name = self._draft.install, self._line.name
        supply = supply_of(name, install)
        if supply is None or supply.kind != "pypi" or supply.release is None or install.torch is None:
            return
        if row := AddOnTable(install.matrix).kernels_elsewhere(name, supply.release):
            yield row.instead
        elif releases := release_for(name, install.torch, install):
            yield releases

    def _with_wheel(self, wheel: AddOnWheel) -> DraftEdit:
        draft, line = self._draft, self._line
        changes_version = not satisfies(wheel.release, self._releases) or (
            not line.url and is_overtaken(wheel, line, draft.matrix)
        )
        what = f"{line.name} {wheel.release}"
        if wheel.on_pypi:
            edits = requirement_edits(draft, line, exactly(wheel, with_label=False))
            return DraftEdit(f"Move to {what}, which is built for {self._torch}", draft.edited(edits), changes_version)
        if keeps_to_private_sources(draft):
            raise NotEditable
        if wheel.url:
            if is_shared(draft, line) and self._other_routes_have_another_torch():
                raise NotEditable
            supplied, place = draft.edited(url_edits(draft, line, wheel.url)), "by the URL of its makers' wheel"
        else:
            supplied, place = self._with_page(wheel, pins=changes_version), "from its makers' page"
        return DraftEdit(f"Use {what} for {self._torch} {place}", self._lockable(supplied), changes_version)

    def _with_page(self, wheel: AddOnWheel, *, pins: bool) -> Draft:
        draft, line = self._draft, self._line
        assert wheel.page is not None
        if form_of(draft, line) == "options" and self._page_misleads_others(wheel):
            raise NotEditable
        if wheel.needs_label and not label_asked_for(line):
            split = split_by_processor(self._torch.target)
            labelled = requirement_text(draft, line, exactly(wheel, with_label=True), split.changed)
            texts = [labelled, requirement_text(draft, line, None, split.unchanged)]
            draft = draft.edited(rewrite_requirement(draft, line, texts))
        elif pins or line.url or label_asked_for(line):
            specifier = exactly(wheel, with_label=bool(line.url or label_asked_for(line)))
            draft = draft.edited(requirement_edits(draft, line, specifier))
        has_page = any(
            option.value.replace("%2B", "+").rstrip("/") == wheel.page.rstrip("/") and option.package in ("", line.name)
            for option in draft.route.options
        )
        edited_line = line_of(line.name, draft.install)
        return draft if has_page or edited_line is None else with_page(draft, edited_line, wheel.page)

    def _page_misleads_others(self, wheel: AddOnWheel) -> bool:
        """Tell whether a platform whose build works today would take the page's wheel beside another torch."""
        if wheel.needs_label or self._draft.route.building.isolation(wheel.name) == "isolated":
            return False
        for target in other_platforms(self._draft):
            theirs = torch_on(self._draft, target)
            has_other_torch = theirs is not None and theirs[:2] != self._torch[:2]
            if (
                has_other_torch
                and target.applies(self._line.marker)
                and self._torch._replace(target=target).wheels(wheel.name)
            ):
                return True
        return False

    def _other_routes_have_another_torch(self) -> bool:
        draft = self._draft
        routes = [route for route in draft.project.routes_using(self._line.span.path) if route.role == "manifest"]
        torches = (torch_of(Draft(draft.project, route.key, draft.context).install) for route in routes)
        return any(torch and torch[:2] != self._torch[:2] for torch in torches)

    def _lockable(self, supplied: Draft) -> Draft:
        """Let uv lock for the machines that keep the sdist, which it builds to learn its requirements."""
        draft, line = self._draft, self._line
        is_locked_by_uv = form_of(draft, line) == "uv-tables" and supplied.route.root.uv_interface == "project"
        if not is_locked_by_uv or line.url or draft.route.building.isolation(line.name) != "isolated":
            return supplied
        if has_static_metadata(draft, line) or not split_for_wheel(draft, line).unchanged:
            return supplied
        return with_torch_for_build(supplied, line)

    def _holding_torch(self, step: DraftEdit) -> DraftEdit:
        """Cap a torch that only happens to be the newest today, since the wheel is for no later one."""
        install = step.draft.install
        selected, requirement = install.prediction.selected.get("torch"), install.requirements.get("torch")
        if selected is None or requirement is None or "torch" in install.prediction.inherited:
            return step
        if (
            requirement.is_pinned
            or requirement.locked
            or not satisfies(_A_FUTURE_RELEASE, requirement.public_specifier)
        ):
            return step
        builds = install.matrix.builds("torch", install.target.platform).all()
        if any(series(build.version) > series(selected.build.version) for build in builds):
            return step
        solution = Solution({"torch": selected.build}, on_pypi=False, moves=False)
        capped = step.draft.edited(pin_edits(step.draft, solution, {"torch": PinStrictness.CAP}))
        return DraftEdit(f"{step.title}, and cap torch at {selected.build.release}", capped, changes_version=True)
