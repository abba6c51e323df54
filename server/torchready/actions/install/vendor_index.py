"""The index of a GPU's vendor, or a mirror of it, that a request needs for one of the vendor's builds."""

from collections.abc import Mapping

from torchready.actions.install.project_options import (
    VENDOR_MIRROR_VARIABLE,
    is_on_vendors_host,
    keeps_to_own_sources,
    project_options,
    user_mirror,
)
from torchready.actions.transaction.inspection import importable_packages
from torchready.actions.transaction.install_request import InstallRequest
from torchready.backends.registry import backend_of
from torchready.checker.route import RouteResult
from torchready.matrix.builds import Build
from torchready.matrix.vendor_indexes import VendorIndex
from torchready.model.errors import UserError
from torchready.resolve.context import CheckContext
from torchready.resolve.sources import Source


class VendorIndexes:
    """The vendors' indexes as one project may use them."""

    def __init__(self, route: RouteResult | None, context: CheckContext, environ: Mapping[str, str]) -> None:
        self._route = route
        self._matrix = context.matrix
        self._environment = context.environment
        self._environ = environ

    def file_address_of(self, build: Build, request: InstallRequest) -> str | None:
        """Return the URL of a build that no index lists."""
        vendor = self._matrix.indexes.vendor_index_of(build)
        if vendor is None or vendor.form == "index" or not self._may_be_used(build, request):
            return None
        return self._matrix.indexes.file_address_of(build, self._mirror(build))

    def with_package(self, request: InstallRequest, name: str, build: Build) -> InstallRequest:
        """Add the place of a vendor's build as a source of a package: the build's own, or one that it requires."""
        vendor = self._matrix.indexes.vendor_index_of(build)
        if vendor is None or not self._may_be_used(build, request):
            return request
        address = vendor.address(self._folder_of(build, vendor), self._mirror(build))
        is_named = address.rstrip("/") in (
            other.rstrip("/") for other in (*request.extra_index_urls, *request.find_links)
        )
        if vendor.form == "files":
            return request if is_named else request._replace(find_links=(*request.find_links, address))
        if not build.label:
            # PyPI has a file of the very same version, and an installer that sees both takes that one.
            return request._replace(only_from={name: address, **request.only_from})
        if is_named or address.rstrip("/") == (request.index_url or "").rstrip("/"):
            return request
        return request._replace(extra_index_urls=(*request.extra_index_urls, address))

    def with_folder_of(self, request: InstallRequest, build: Build, url: str) -> InstallRequest:
        """Add the vendor's folder that a wheel's URL is in, if that is also where its dependencies are."""
        vendor = self._matrix.indexes.vendor_index_of(build)
        if vendor is None or vendor.form != "files" or not backend_of(build.variant).needs_own_index:
            return request
        is_in_folder = url.startswith(self._matrix.indexes.address_of(build))
        return self.with_package(request, build.package, build) if is_in_folder else request

    def _folder_of(self, build: Build, vendor: VendorIndex) -> str:
        """Return a build's folder. Where each family of GPUs has one, the project or the installed packages name it."""
        if build.vendor_folder or not vendor.folders:
            return build.vendor_folder
        values = [source.option.value for source in self._sources_like(build) if source.option]
        named = [place[1] for place in map(vendor.locate, values) if place]
        installed = importable_packages(self._environment.site_packages) if self._environment else {}
        for folder in vendor.folders:
            own = {*vendor.needed_by("torch", "", folder, ())} - {*vendor.needed_by("torch", "", "", ())}
            if folder in named or (not named and own & installed.keys()):
                return folder
        raise UserError(
            f"Nothing was installed. {build.package} {build.full_version} is on an index for each family of GPUs, such"
            f" as {vendor.address(vendor.folders[0])}. Name the one that torch came from in the project's files."
        )

    def _may_be_used(self, build: Build, request: InstallRequest) -> bool:
        if request.has_option("no-index"):
            return False
        is_named = any(self._is_in_project(source) for source in self._sources_like(build))
        return is_named or self._mirror(build) is not None or not keeps_to_own_sources(request, self._matrix)

    def _mirror(self, build: Build) -> str | None:
        """Return the project's own mirror, or else the user's, or else one in the installer's configuration."""
        mirrors = [source for source in self._sources_like(build) if not is_on_vendors_host(source)]
        in_project = [source.base for source in mirrors if self._is_in_project(source)]
        configured = [source.base for source in mirrors if not self._is_in_project(source)]
        return next(filter(None, [*in_project, user_mirror(self._environ, VENDOR_MIRROR_VARIABLE), *configured]), None)

    def _sources_like(self, build: Build) -> list[Source]:
        """Return the route's sources that are a part of the index which has a build."""
        vendor = self._matrix.indexes.vendor_index_of(build)
        sources = self._route.install.prediction.sources.vendors if self._route else []
        return [source for source in sources if source.vendor is vendor]

    def _is_in_project(self, source: Source) -> bool:
        return self._route is not None and source.option in project_options(self._route.install)
