"""The pages of PyTorch's index, or of a mirror of it, that a request needs beside the project's own sources."""

from collections.abc import Mapping, Sequence

from torchready.actions.install.installed_builds import installed_build
from torchready.actions.install.project_options import has_private_index, is_official, project_options, user_mirror
from torchready.actions.transaction.install_request import InstallRequest
from torchready.backends.registry import backend_of
from torchready.checker.route import RouteResult
from torchready.matrix.builds import Build
from torchready.matrix.values import version
from torchready.model.variant import accelerator
from torchready.resolve.context import CheckContext


class PytorchIndex:
    """PyTorch's index as one project may use it."""

    def __init__(self, route: RouteResult | None, context: CheckContext, environ: Mapping[str, str]) -> None:
        self._route = route
        self._context = context
        self._matrix = context.matrix
        self._environ = environ

    def with_build(self, request: InstallRequest, build: Build, torch: Build) -> InstallRequest:
        """Add the pages that a build and its dependencies are on."""
        dependencies = self._own_dependencies(torch) if build.package == "torch" else []
        return self._with_pages(request, str(torch.directory), torch.variant, [build.package, *dependencies])

    def with_page_beside_installed_torch(self, request: InstallRequest, name: str) -> InstallRequest:
        """Add a package's page in the directory that the installed torch came from. PyPI's torch has none."""
        directory = self._installed_directory()
        if directory is None:
            return request
        return self._with_pages(request, directory, directory.rpartition("/")[2], [name])

    def installed_torchs_own_dependencies(self) -> list[str]:
        """Return the dependencies of the installed torch that PyPI lacks."""
        torch = installed_build("torch", self._context)
        return self._own_dependencies(torch) if torch else []

    def _installed_version(self) -> str | None:
        """Return torch's version as its metadata has it. In version.py, PyPI's wheel too has a label."""
        environment = self._context.environment
        return environment.packages["torch"].version if environment and self._context.installed else None

    def _installed_directory(self) -> str | None:
        """Return "cu124" for torch 2.5.1+cu124, and "nightly/cu124" for 2.6.0.dev20241112+cu124."""
        text = self._installed_version()
        if text is None:
            return None
        installed = version(text)
        if installed.local and not accelerator(installed.local):
            return None
        if installed.is_devrelease:
            # The nightlies for macOS have no label.
            return f"nightly/{installed.local or 'cpu'}"
        build = installed_build("torch", self._context)
        return build.directory if build and build.label else installed.local

    def _with_pages(
        self, request: InstallRequest, directory: str, variant: str, names: Sequence[str]
    ) -> InstallRequest:
        if request.has_option("no-index"):
            return request
        mirror = self._mirror()
        if mirror is None and has_private_index(request, self._matrix):
            return request
        base = mirror or self._matrix.indexes.url
        index = f"{base.rstrip('/')}/{directory}"
        if backend_of(variant).needs_own_index:
            request = request._replace(extra_index_urls=(*request.extra_index_urls, index))
            pages = []
        else:
            pages = [f"{index}/{name}/" for name in names]
        if mirror is None:
            return request._replace(find_links=(*request.find_links, *pages))
        return request._replace(mirror_links=(*request.mirror_links, *pages, f"{index}/"))

    def _mirror(self) -> str | None:
        """Return the project's own mirror, or else TORCHREADY_MIRROR, or else one in the installer's configuration."""
        if self._route is None:
            return user_mirror(self._environ)
        options = project_options(self._route.install)
        sources = self._route.install.prediction.sources.pytorch
        mirrors = [source for source in sources if source.kind == "pytorch" and not is_official(source, self._matrix)]
        in_project = [source.base for source in mirrors if source.option in options]
        configured = [source.base for source in mirrors if source.option not in options]
        for mirror in (*in_project, user_mirror(self._environ), *configured):
            if mirror:
                return mirror
        return None

    def _own_dependencies(self, torch: Build) -> list[str]:
        target = self._context.target
        python = target.python.version if target.python else None
        dependencies = self._matrix.packages.dependencies_of(torch, target.platform, python)
        return [dependency.name for dependency in dependencies if dependency.index_only]
