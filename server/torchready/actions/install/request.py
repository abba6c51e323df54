"""From chosen builds to an order for the installer: exact names, where each comes from, and the project's rules."""

from collections.abc import Mapping
from typing import NamedTuple

from packaging.requirements import Requirement

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.constraints import requirement_of, with_constraints
from torchready.actions.install.project_options import Texts, is_official, mirror_of, own_options, with_options
from torchready.actions.transaction import InstallRequest, still_working
from torchready.check.route import RouteResult
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies
from torchready.model.numbers import parse_numbers
from torchready.model.urls import host_and_path
from torchready.model.variant import accelerator
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.stack import StackPackage
from torchready.rules.context import RuleContext
from torchready.rules.numpy_abi import admits_major, needs_numpy1

_LAST_NUMPY_1 = "1.26.4"


class ProjectInstall(NamedTuple):
    """What an order is made for."""

    route: RouteResult | None
    context: CheckContext
    folder: str
    texts: Texts
    environ: Mapping[str, str]
    is_sound: bool
    """Whether the route's own installer would arrive at builds that fit."""


def order_for(choice: ChosenBuilds, rule_context: RuleContext, project: ProjectInstall) -> InstallRequest:
    route, context = project.route, project.context
    if not choice.builds:
        names = tuple(requirement.name for requirement in choice.as_written)
        requirements = tuple(_requirement(requirement, project) for requirement in choice.as_written)
        return order_of(requirements, project)._replace(remove=names)
    torch, installed = choice.builds["torch"], context.installed.packages if context.installed else {}
    damaged = bool(context.environment and any(damage.fatal for damage in context.environment.damage))
    due = [build for build in choice.builds.values() if damaged or not _is_there(build, installed.get(build.package))]
    # After a failed test, ordering what is there already has its missing files and libraries put back.
    suspect = context.verification is not None and not context.verification.passed
    order = _projects_rules(project, same_torch=project.is_sound and _pick_of(torch, route) is not None)
    for build in choice.builds.values() if suspect else due:
        order = _with_build(order, build, choice, project)
    unjudged = [
        _requirement(requirement, project) for requirement in choice.as_written if requirement.name not in installed
    ]
    # What was built for the old torch would crash the new one on import.
    replaced = [build.package for build in due if build.package in installed or damaged]
    stranded = choice.stranded if torch in due else ()
    order = order._replace(requirements=(*order.requirements, *unjudged), remove=(*replaced, *stranded))
    order = _with_numpy(order, torch, rule_context, project)

    planned: dict[str, str | None] = dict.fromkeys(stranded)
    planned |= {build.package: build.full_version for build in due}
    if any(text.startswith("numpy") and text.endswith("<2") for text in order.requirements):
        planned["numpy"] = _LAST_NUMPY_1
    return _finished(order, planned, project)


def to_reinstall(route: RouteResult, context: CheckContext) -> list[str]:
    """What uv or Poetry must not take for installed: to them, a CPU build may well meet the locked version."""
    packages = context.installed.packages if context.installed else {}
    is_damaged = context.environment is not None and any(damage.fatal for damage in context.environment.damage)
    if is_damaged or (context.verification and not context.verification.passed):
        return list(route.install.requirements)
    right = [name for name, candidate in route.selected.items() if _is_there(candidate.build, packages.get(name))]
    return [name for name in route.install.requirements if name not in right]


def order_of(requirements: tuple[str, ...], project: ProjectInstall) -> InstallRequest:
    """An order for these very requirements, under the project's rules."""
    order = _projects_rules(project, same_torch=project.is_sound)._replace(requirements=requirements)
    # Which versions will come is not known, so no package that needs one of them is relied on.
    return _finished(order, dict.fromkeys(Requirement(text).name for text in requirements), project)


def _projects_rules(project: ProjectInstall, *, same_torch: bool) -> InstallRequest:
    """The project's PyTorch indexes, and its pins of torch's libraries, hold only for the torch that they bring."""
    if project.route is None:
        return InstallRequest(folder=project.folder)
    install, environ = project.route.install, project.environ
    order = with_options(InstallRequest(), install, project.texts, mirror_of(environ), of_pytorch=same_torch)
    return with_constraints(order, install, project.texts, project.context.environment, environ, same_torch=same_torch)


def _finished(order: InstallRequest, planned: Mapping[str, str | None], project: ProjectInstall) -> InstallRequest:
    """The project's other requirements that are installed and working go on doing so, as with `pip install -r`."""
    environment, family = project.context.environment, project.context.matrix.family
    ordered = {Requirement(text).name for text in order.requirements}
    lines = project.route.install.prediction.lines if project.route else ()
    listed = [line for line in lines if not line.constraint and not line.url and line.name not in (*family, *ordered)]
    working = (
        still_working(environment, [f"{line.name}{line.specifier}" for line in listed], planned) if environment else []
    )
    pinned = [Requirement(text) for text in order.constraints]
    violated = {one.name for one in pinned if environment and not _admits_installed(one, project.context)}
    return order._replace(
        find_links=tuple(dict.fromkeys(order.find_links)),
        mirror_links=tuple(dict.fromkeys(order.mirror_links)),
        extra_index_urls=tuple(dict.fromkeys(order.extra_index_urls)),
        working=tuple(name for name in dict.fromkeys(working) if name not in violated),
    )


def _admits_installed(requirement: Requirement, context: CheckContext) -> bool:
    package = context.environment.packages.get(requirement.name) if context.environment else None
    return package is None or satisfies(package.version, str(requirement.specifier))


def _with_build(order: InstallRequest, build: Build, choice: ChosenBuilds, project: ProjectInstall) -> InstallRequest:
    route, context = project.route, project.context
    candidate = _pick_of(build, route)
    if candidate and candidate.requirement.url:
        return _requiring(order, _requirement(candidate.requirement, project))
    if candidate and project.is_sound and _is_from_own_source(candidate, project):
        order = _requiring(order, _exactly(candidate.build))
        return order if _is_served(candidate, order) else _with_pages(order, candidate.build, choice, project)
    from_pypi = choice.on_pypi and not (
        route and any(requirement.label for requirement in route.install.requirements.values())
    )
    if from_pypi or (build.variant == "any" and _is_on_pypi(build, context)):
        # == would also take a CPU build that another source offers.
        sources = route.install.prediction.sources.all if route and build.package in context.matrix.tracked else ()
        others = any(one.kind != "pypi" for one in sources)
        return _requiring(order, f"{build.package}{'===' if others else '=='}{build.release}")
    return _with_pages(_requiring(order, _exactly(build)), build, choice, project)


def _requiring(order: InstallRequest, text: str) -> InstallRequest:
    return order._replace(requirements=(*order.requirements, text))


def _exactly(build: Build) -> str:
    """Without a label, == would also take any labelled build."""
    return f"{build.package}{'==' if build.label else '==='}{build.full_version}"


def _pick_of(build: Build, route: RouteResult | None) -> Candidate | None:
    """The route's pick, if that is this build."""
    candidate = route.selected.get(build.package) if route else None
    return candidate if candidate and candidate.build[:3] == build[:3] else None


def _is_from_own_source(candidate: Candidate, project: ProjectInstall) -> bool:
    own = own_options(project.route.install) if project.route else []
    return (
        candidate.source is not None
        and candidate.source.kind in ("pytorch", "files")
        and candidate.source.option in own
    )


def _is_served(candidate: Candidate, order: InstallRequest) -> bool:
    """Whether the order has the source that the pick comes from, as the project wrote it."""
    assert candidate.source is not None and candidate.source.option is not None
    return candidate.source.kind == "files" or candidate.source.option.value in order.addresses


def _is_there(build: Build, package: StackPackage | None) -> bool:
    same_variant = package is not None and (build.variant == "any" or package.variant == build.variant)
    return package is not None and package.official and package.version == build.version and same_variant


def _is_on_pypi(build: Build, context: CheckContext) -> bool:
    return any(
        PYPI in row.where for row in context.matrix.builds(build.package, context.target.platform).of(build.release)
    )


def _with_pages(order: InstallRequest, build: Build, choice: ChosenBuilds, project: ProjectInstall) -> InstallRequest:
    """The project's own mirror comes before the user's, and that before PyTorch."""
    if order.has_option("no-index"):
        return order
    matrix, torch = project.context.matrix, choice.builds["torch"]
    own = own_options(project.route.install) if project.route else []
    sources = project.route.install.prediction.sources.pytorch if project.route else []
    mirrors = [one for one in sources if one.kind == "pytorch" and not is_official(one, matrix)]
    named = [one.base for one in mirrors if one.option in own]
    configured = [one.base for one in mirrors if one.option not in own]
    mirror = next(filter(None, [*named, mirror_of(project.environ), *configured]), None)
    if mirror is None and _has_private_index(order, matrix):
        return order
    index = f"{(mirror or matrix.indexes.url).rstrip('/')}/{torch.directory}"
    target = project.context.target
    needed = matrix.packages.dependencies_of(torch, target.platform, target.python.version if target.python else None)
    names = [build.package, *(one.name for one in needed if one.index_only and build.package == "torch")]
    pages = [f"{index}/{name}/" for name in names]
    # These builds need several packages that only their own index has.
    if accelerator(torch.variant) in ("rocm", "xpu"):
        order, pages = order._replace(extra_index_urls=(*order.extra_index_urls, index)), []
    if mirror is None:
        return order._replace(find_links=(*order.find_links, *pages))
    return order._replace(mirror_links=(*order.mirror_links, *pages, f"{index}/"))


def _has_private_index(order: InstallRequest, matrix: Matrix) -> bool:
    """A project that has replaced PyPI with an index of its own gets no outside host that it does not name."""
    index = order.index_url
    names_pytorch = any(host_and_path(address)[0] in matrix.indexes.hosts for address in order.addresses)
    return index is not None and not matrix.indexes.is_pypi(index) and not names_pytorch


def _with_numpy(order: InstallRequest, torch: Build, context: RuleContext, project: ProjectInstall) -> InstallRequest:
    """torch warns on import without NumPy, and the older releases cannot use NumPy 2."""
    route, environment = project.route, project.context.environment
    listed = merged_requirement("numpy", route.install.prediction.lines if route else ())
    present = environment.packages.get("numpy") if environment else None
    if not needs_numpy1(context, torch.release):
        if present or listed.url:
            return order
        wanted = str(listed)
    elif present and (parse_numbers(present.version) or ()) < (2,):
        return order
    elif listed.specifier and admits_major(listed, 1):
        wanted = str(listed) if listed.exact else f"numpy{listed.specifier},<2"
    else:
        wanted = "numpy<2"
        others = tuple(text for text in order.constraints if Requirement(text).name != "numpy")
        order = order._replace(constraints=others) if listed.specifier else order
    if present or any(not line.constraint for line in listed.lines):
        return _requiring(order, wanted)
    # The project has not asked for it, so its hashes and its own sources need not provide for it.
    if order.hashes or order.has_option("require-hashes"):
        return _requiring(order, wanted) if "numpy" in order.hashes else order
    if order.index_url or order.has_option("no-index"):
        return order._replace(optional=(wanted,))
    return _requiring(order, wanted)


def _requirement(requirement: MergedRequirement, project: ProjectInstall) -> str:
    located = next((line for line in requirement.lines if line.url), None)
    if located:
        return requirement_of(located, project.environ)
    extras = sorted({extra for line in requirement.lines for extra in line.extras})
    return (
        f"{requirement.name}[{','.join(extras)}]{requirement.specifier}"
        if extras
        else f"{requirement.name}{requirement.specifier}"
    )
