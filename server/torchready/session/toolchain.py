"""Probes Windows' C++ runtime, and for a project that compiles CUDA code the toolchain."""

import time
from collections.abc import Collection, Mapping
from functools import lru_cache

from torchready.model.machine import Machine, System
from torchready.project.project import Project, SubProject
from torchready.resolve.context import CheckContext

# A server that stays open should notice a toolkit that was installed on its advice.
_FRESH_FOR_SECONDS = 60


class ToolchainProbe:
    """Adds the toolchain to the contexts of one project. It looks again only at the sub-projects that changed."""

    def __init__(self) -> None:
        self._project: Project | None = None
        self._compiled_packages: Collection[str] = ()
        self._compiling_folders: set[str] = set()

    def with_toolchain(self, context: CheckContext, project: Project, environ: Mapping[str, str]) -> CheckContext:
        if context.machine.os == "windows" and context.machine.toolchain.vc_runtime is None:
            context = _with_vc_runtime(context, environ)
        machine = context.machine
        if machine.toolchain.compilers is not None or machine.os == "macos":
            return context
        if not context.compiling and not self._lists_compiled_package(project, context):
            return context
        probed = _probe(machine.os, tuple(environ.items()), time.monotonic() // _FRESH_FOR_SECONDS)
        toolchain = probed.toolchain._replace(vc_runtime=machine.toolchain.vc_runtime)
        return context.with_machine(machine._replace(toolkit=probed.toolkit, toolchain=toolchain))

    def _lists_compiled_package(self, project: Project, context: CheckContext) -> bool:
        packages = frozenset(context.matrix.packages.compiled_on(context.machine.os))
        if self._project and packages == self._compiled_packages:
            changed = project.changed_since(self._project)
        else:
            changed = list(project.sub_projects)
        self._project, self._compiled_packages = project, packages
        for folder in changed:
            if _lists_any(project.sub_projects[folder], packages):
                self._compiling_folders.add(folder)
            else:
                self._compiling_folders.discard(folder)
        return any(folder in project.sub_projects for folder in self._compiling_folders)


def _with_vc_runtime(context: CheckContext, environ: Mapping[str, str]) -> CheckContext:
    found = _probe_vc_runtime(tuple(environ.items()), time.monotonic() // _FRESH_FOR_SECONDS)
    toolchain = context.machine.toolchain._replace(vc_runtime=found)
    return context.with_machine(context.machine._replace(toolchain=toolchain))


@lru_cache(maxsize=1)
def _probe_vc_runtime(environ: tuple[tuple[str, str], ...], _period: float) -> str | None:
    from torchready.system.toolchain.build_host import vc_runtime
    from torchready.system.toolchain.place import SearchScope

    return vc_runtime(SearchScope("windows", dict(environ)))


def _lists_any(sub_project: SubProject, packages: Collection[str]) -> bool:
    # An image compiles with its own toolchain.
    routes = (route for route in sub_project.routes if route.role != "image")
    return any(line.name in packages for route in routes for line in route.lines)


@lru_cache(maxsize=1)
def _probe(system: System, environ: tuple[tuple[str, str], ...], _period: float) -> Machine:
    """Find the toolkits and compilers. No program from PATH is run, since PATH may lead into the workspace."""
    from torchready.system.toolchain import with_compilers, with_cuda
    from torchready.system.toolchain.place import SearchScope

    scope = SearchScope(system, dict(environ))
    return with_compilers(with_cuda(Machine(system), scope), scope)
