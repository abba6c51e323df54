"""Everything that `install` is about to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import Requirement

from torchready.actions.install.add_ons import (
    WheelSearch,
)
from torchready.actions.install.diagnosis import Diagnosis
from torchready.actions.install.other_packages import OtherPackages
from torchready.actions.install.repairs import joined_repair
from torchready.actions.install.target_environment import (
    NewVenv,
)
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.checker.route import RouteResult
from torchready.matrix.builds import Build
from torchready.model.finding import Repair
from torchready.resolve.context import CheckContext
from torchready.session.fixing import Fixed


class InstallPlan(NamedTuple):
    """What `install` shows and then carries out: a `request` for pip or uv or else a `sync`, edits, and searches."""

    context: CheckContext
    route: RouteResult | None
    edits: Fixed
    """Without these the files would bring the fault back. A sync cannot do without them."""
    request: InstallRequest = InstallRequest()
    new_venv: NewVenv | None = None
    sync: SyncRequest | None = None
    notes: tuple[str, ...] = ()
    builds: Mapping[str, Build] = {}
    """Empty where the matrix cannot tell what will be installed."""
    broken_dependents: tuple[str, ...] = ()
    """The packages, with their versions, that the notes say will break."""
    refusal: str | None = None
    """Why the plan can be shown and not carried out."""
    diagnosis: Diagnosis = Diagnosis()
    searches: tuple[WheelSearch, ...] = ()
    """These follow the request or the sync, each as an install of its own."""
    stranded: tuple[str, ...] = ()
    """The installed companions that have no release for the new torch. Each stays, unless the user gives it up."""
    superseded: tuple[str, ...] = ()
    """The packages that are removed because a dependency of the new torch has the same files."""
    others: OtherPackages = OtherPackages()
    """The project's other requirements. Unless the sync brings them, they come last, as an install of their own."""

    @property
    def repair(self) -> Repair:
        return joined_repair(self.diagnosis.repairs)

    @property
    def removed(self) -> Sequence[str]:
        return self.sync.remove if self.sync else self.request.remove

    @property
    def lost(self) -> list[str]:
        """The names of the packages that are removed, and that the plan does not install again."""
        installed_again = {Requirement(text).name for text in self.request.requirements}
        return [name for name in self.removed if name not in installed_again]

    def giving_up(self, names: Sequence[str]) -> "InstallPlan":
        """Return the plan that also removes these packages."""
        if self.sync:
            return self._replace(sync=self.sync._replace(remove=(*self.sync.remove, *names)))
        return self._replace(request=self.request._replace(remove=(*self.request.remove, *names)))

    @property
    def changed(self) -> set[str]:
        """The names of the packages that are to be removed, or installed in whichever build is chosen."""
        if self.sync:
            return {*self.sync.remove, *self.sync.reinstall}
        return set(self.request.changed_names)

    @property
    def brings_torch(self) -> bool:
        environment = self.context.environment
        is_missing = environment is None or "torch" not in environment.packages
        return "torch" in self.changed or (is_missing and self.sync is not None)

    @property
    def has_transaction(self) -> bool:
        request = self.request
        return bool(request.requirements or request.optional or request.remove or request.reinstall or self.sync)

    @property
    def is_empty(self) -> bool:
        return not (self.has_transaction or self.searches or self.others.wanted)

    def without_others(self) -> "InstallPlan":
        return self._replace(others=OtherPackages(left_out=self.others.left_out))
