"""A plan in words. What goes and what comes stand last, next to the question."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement

from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import MIRROR_VARIABLE, own_options
from torchready.actions.transaction import describe
from torchready.actions.transaction.programs import command_line
from torchready.model.numbers import dotted
from torchready.model.paths import relative
from torchready.model.urls import host_and_path
from torchready.resolve.stack import package_of


def plan_lines(plan: InstallPlan, folder: str, environ: Mapping[str, str]) -> Iterator[str]:
    context, environment = plan.context, plan.context.environment
    if plan.sync:
        yield from (
            f"Run      {command_line(command)}" for command in (plan.sync.lock_command, plan.sync.install_command)
        )
    elif environment:
        yield from (f"Run      {command}" for command in describe(environment, plan.order, environ))
    if venv := plan.new_venv:
        yield f"Run      {command_line([venv.base.executable, '-m', 'venv', venv.path])}, then its own pip"
        yield f"Create   {relative(venv.path, folder)} with Python {dotted(venv.base.version)}, as {venv.because}"
    elif environment:
        near = relative(environment.root, folder)
        yield f"Into     {environment.root if near.startswith('..') else near} (Python {context.target.python})"
    if plan.route:
        yield f"For      {relative(plan.route.install.route.path, folder)}"
    arriving, addresses = _arriving(plan), _addresses(plan)
    for name in dict.fromkeys([*plan.order.remove, *arriving]):
        if environment and name in environment.packages:
            package = context.installed.packages.get(name) if context.installed else None
            stranded = "" if name in arriving else ", which has no release for the new torch"
            yield f"Remove   {package or f'{name} {environment.packages[name].version}'}{stranded}"
    yield from (f"Install  {text}" for text in arriving.values())
    yield from (f"Install  {text}, if the project's sources have it" for text in plan.order.optional)
    yield from (f"From     {address}" for address in addresses)
    if not plan.order.index_url and not plan.order.has_option("no-index"):
        yield f"From     your usual package index{', for the rest' if addresses else ''}"
    if plan.order.hashes:
        yield "Check    the project's hashes"
    urls = [*addresses, *filter(None, (Requirement(text).url for text in plan.order.requirements))]
    mirror = environ.get(MIRROR_VARIABLE, "").strip()
    for host in dict.fromkeys(host_and_path(url.replace(f"${{{MIRROR_VARIABLE}}}", mirror))[0] for url in urls):
        if host and host not in context.matrix.indexes.hosts:
            yield f"Note     {host} is not PyTorch's own host. Go on only if you trust it."
    yield from (f"Note     {note}" for note in plan.notes)


def _arriving(plan: InstallPlan) -> dict[str, str]:
    if plan.sync and plan.route:
        selected = plan.route.selected
        return {
            name: str(package_of(selected[name].build) if name in selected else requirement)
            for name, requirement in plan.route.install.requirements.items()
        }
    return {Requirement(text).name: text for text in plan.order.requirements}


def _addresses(plan: InstallPlan) -> list[str]:
    if plan.sync and plan.route:
        return list(dict.fromkeys(option.value for option in own_options(plan.route.install) if "://" in option.value))
    return list(dict.fromkeys(plan.order.addresses))
