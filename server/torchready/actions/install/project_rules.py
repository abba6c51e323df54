"""The sources, pins and hashes that a project lays down for every request to the installer."""

from collections.abc import Mapping
from functools import cache, cached_property

from packaging.requirements import Requirement

from torchready.actions.install.constraints import plain_requirement, with_project_constraints
from torchready.actions.install.project_options import TextReader, on_vendor_mirror, with_project_options
from torchready.actions.install.pytorch_index import PytorchIndex
from torchready.actions.install.vendor_index import VendorIndexes
from torchready.actions.transaction.inspection import importable_packages, still_working
from torchready.actions.transaction.install_request import InstallRequest
from torchready.checker.route import RouteResult
from torchready.fixes.regression import build_fault
from torchready.matrix.values import satisfies
from torchready.model.environment import Environment
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.session.session import Session
from torchready.system.dist_info import Distributions


class ProjectRules:
    """What holds for installs into one environment, by the project's route if it has one."""

    def __init__(
        self,
        route: RouteResult | None,
        context: CheckContext,
        *,
        folder: str,
        read_text: TextReader,
        environ: Mapping[str, str],
    ) -> None:
        self.route = route
        self.context = context
        self._matrix = context.matrix
        self._folder = folder
        self._read_text = read_text
        self._environ = environ
        self.route_fits = route is not None and build_fault(route) is None
        """Whether the route's own installer would arrive at builds that fit."""
        self.lines = route.install.prediction.lines if route else ()
        self.index = PytorchIndex(route, context, environ)
        self.vendors = VendorIndexes(route, context, environ)

    @cached_property
    def installed(self) -> Distributions:
        environment = self.context.environment
        return importable_packages(environment.site_packages) if environment else {}

    def empty_request(self, *, same_torch: bool) -> InstallRequest:
        """Return a request for nothing yet, with the project's sources and constraints.

        Its PyTorch indexes, and its pins of torch's libraries, hold only for the `same_torch` that they bring.
        """
        if self.route is None:
            return InstallRequest(folder=self._folder)
        install, read_text, environ = self.route.install, self._read_text, self._environ
        request = with_project_options(InstallRequest(), install, read_text, environ, same_torch=same_torch)
        return with_project_constraints(
            request, install, read_text, self.context.environment, environ, same_torch=same_torch
        )

    def brings_installed_torch(self) -> bool:
        """Tell whether the route's sources and pins are those of the installed torch, as far as can be known."""
        environment = self.context.environment
        if self.route is None or not self.route_fits or environment is None:
            return False
        selected, installed = self.route.selected.get("torch"), environment.packages.get("torch")
        return selected is None or (installed is not None and selected.build.full_version == installed.version)

    def as_written(self, requirement: MergedRequirement) -> str:
        """Return a requirement as the project's lines have it, with its address or its extras."""
        for line in requirement.lines:
            if line.url:
                url = on_vendor_mirror(line.url, self._matrix, self._environ)
                return plain_requirement(line._replace(url=url), self._environ)
        if extras := sorted({extra for line in requirement.lines for extra in line.extras}):
            return f"{requirement.name}[{','.join(extras)}]{requirement.specifier}"
        return f"{requirement.name}{requirement.specifier}"

    def finished(self, request: InstallRequest, planned: Mapping[str, str | None]) -> InstallRequest:
        """Complete a request. `planned` has the new version of each package, or None if it goes or that is unknown."""
        environment = self.context.environment
        return request._replace(
            find_links=tuple(dict.fromkeys(request.find_links)),
            mirror_links=tuple(dict.fromkeys(request.mirror_links)),
            extra_index_urls=tuple(dict.fromkeys(request.extra_index_urls)),
            keep_working=self._names_to_keep_working(request, planned, environment) if environment else (),
        )

    def _names_to_keep_working(
        self, request: InstallRequest, planned: Mapping[str, str | None], environment: Environment
    ) -> tuple[str, ...]:
        """Return the project's other requirements that are installed and work, as `pip install -r` would keep them."""
        if not request.requirements:
            return ()
        excluded = {*self._matrix.family, *(Requirement(text).name for text in request.requirements)}
        for constraint in map(Requirement, request.constraints):
            package = environment.packages.get(constraint.name)
            if package and not satisfies(package.version, str(constraint.specifier)):
                excluded.add(constraint.name)
        lines = [line for line in self.lines if not line.constraint and not line.url and line.name not in excluded]
        names = still_working(environment, self.installed, [f"{line.name}{line.specifier}" for line in lines], planned)
        return tuple(dict.fromkeys(names))


def project_rules(route: RouteResult | None, context: CheckContext, session: Session) -> ProjectRules:
    read_text = cache(lambda path: session.document(path).text)
    return ProjectRules(route, context, folder=session.folder, read_text=read_text, environ=session.environ)
