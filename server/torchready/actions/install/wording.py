"""A plan in words."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement

from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import MIRROR_VARIABLE, project_options
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.programs import command_line
from torchready.model.numbers import dotted
from torchready.model.paths import relative
from torchready.model.urls import host_and_path
from torchready.resolve.stack import package_of


def plan_lines(plan: InstallPlan, folder: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the plan's lines. What is removed and installed stands near the end, next to the question."""
    yield from _command_lines(plan, environ)
    yield from _environment_lines(plan, folder)
    yield from _package_lines(plan)
    yield from _source_lines(plan)
    for host in _other_hosts(plan, environ):
        yield f"Note     {host} is not PyTorch's own host. Go on only if you trust it."
    for note in plan.notes:
        yield f"Note     {note}"


def _command_lines(plan: InstallPlan, environ: Mapping[str, str]) -> Iterator[str]:
    environment = plan.context.environment
    if plan.sync:
        yield f"Run      {command_line(plan.sync.lock_command)}"
        yield f"Run      {command_line(plan.sync.install_command)}"
    elif environment and (command := install_command(environment, plan.request, environ)):
        yield f"Run      {command}"
    if venv := plan.new_venv:
        yield f"Run      {command_line([venv.base.executable, '-m', 'venv', venv.path])}, then its own pip"


def _environment_lines(plan: InstallPlan, folder: str) -> Iterator[str]:
    if venv := plan.new_venv:
        yield f"Create   {relative(venv.path, folder)} with Python {dotted(venv.base.version)}, as {venv.reason}"
    elif environment := plan.context.environment:
        relative_root = relative(environment.root, folder)
        root = environment.root if relative_root.startswith("..") else relative_root
        yield f"Into     {root} (Python {plan.context.target.python})"
    if plan.route:
        yield f"For      {relative(plan.route.route.path, folder)}"


def _package_lines(plan: InstallPlan) -> Iterator[str]:
    context, new_packages = plan.context, _new_packages(plan)
    installed = context.environment.packages if context.environment else {}
    stack = context.installed.packages if context.installed else {}
    for name in dict.fromkeys([*plan.request.remove, *new_packages]):
        if name not in installed:
            continue
        old = stack[name] if name in stack else f"{name} {installed[name].version}"
        reason = "" if name in new_packages else ", which has no release for the new torch"
        yield f"Remove   {old}{reason}"
    for text in new_packages.values():
        yield f"Install  {text}"
    for text in plan.request.optional:
        yield f"Install  {text}, if the project's sources have it"


def _source_lines(plan: InstallPlan) -> Iterator[str]:
    addresses = _addresses(plan)
    for address in addresses:
        yield f"From     {address}"
    if not plan.request.index_url and not plan.request.has_option("no-index"):
        scope = ", for the rest" if addresses else ""
        yield f"From     your usual package index{scope}"
    if plan.request.hashes:
        yield "Check    the project's hashes"


def _other_hosts(plan: InstallPlan, environ: Mapping[str, str]) -> list[str]:
    """Return the hosts that the plan names, other than PyTorch's."""
    urls = _addresses(plan)
    urls += [requirement.url for requirement in map(Requirement, plan.request.requirements) if requirement.url]
    mirror = environ.get(MIRROR_VARIABLE, "").strip()
    hosts = dict.fromkeys(host_and_path(url.replace(f"${{{MIRROR_VARIABLE}}}", mirror))[0] for url in urls)
    return [host for host in hosts if host and host not in plan.context.matrix.indexes.hosts]


def _new_packages(plan: InstallPlan) -> dict[str, str]:
    """Return, by name, the words for each package that is to be installed."""
    if plan.sync is None or plan.route is None:
        return {Requirement(text).name: text for text in plan.request.requirements}
    selected = plan.route.selected
    return {
        name: str(package_of(selected[name].build) if name in selected else requirement)
        for name, requirement in plan.route.install.requirements.items()
    }


def _addresses(plan: InstallPlan) -> list[str]:
    addresses = plan.request.addresses
    if plan.sync and plan.route:
        addresses = [option.value for option in project_options(plan.route.install) if "://" in option.value]
    return list(dict.fromkeys(addresses))
