"""A plan in words."""

from collections.abc import Iterator, Mapping

from packaging.requirements import Requirement

from torchready.actions.install.download_size import download_size
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import MIRROR_VARIABLES, project_options
from torchready.actions.install.targets import machines_planned_for
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.pythons import venv_line
from torchready.actions.transaction.shown_commands import install_line, short_line
from torchready.checker.route import RouteResult
from torchready.model.contents import Contents
from torchready.model.numbers import dotted
from torchready.model.paths import name_of, relative
from torchready.model.urls import host_and_path
from torchready.resolve.stack import package_of
from torchready.rules.messages import listed

LABEL_WIDTH = len("Install  ")


def plan_lines(plan: InstallPlan, folder: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the plan's rows, each a label and a text. The notes stand last, next to the question."""
    yield from _environment_lines(plan, folder)
    yield from _package_lines(plan)
    yield from _other_package_lines(plan)
    yield from _source_lines(plan)
    if size := download_size(plan):
        yield f"Size     {size}"
    yield from (f"Note     {note}" for note in notes_of(plan, environ))


def notes_of(plan: InstallPlan, environ: Mapping[str, str]) -> Iterator[str]:
    vendor = plan.context.matrix.indexes.vendor_index_of(plan.builds["torch"]) if "torch" in plan.builds else None
    for host in other_hosts(plan, environ):
        if vendor and host in vendor.hosts:
            yield f"{host} is not PyTorch's own host. It has the builds for this GPU."
        else:
            yield f"{host} is not PyTorch's own host. Go on only if you trust it."
    stack = plan.context.installed
    if stack and not stack.torch.official and "torch" in plan.changed:
        yield f"{stack.torch} is a nightly or was built from source, so you may not be able to get it back."
    if plan.others.wanted:
        yield "The other packages cannot change torch. Any that has no ready-made wheel is built here."
    yield from plan.notes
    yield from _comeback_notes(plan)
    yield from (text for name, text in plan.diagnosis.obstacles.items() if name not in plan.stranded)


def commands_of(plan: InstallPlan, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the commands that a user would type to do the same."""
    environment, request, venv = plan.context.environment, plan.request, plan.new_venv
    if venv:
        yield venv_line(venv.base.executable, venv.path)
    parts = [search.request for search in plan.searches]
    if plan.sync:
        yield short_line(plan.sync.lock_command)
        yield short_line(plan.sync.install_command)
    else:
        parts[:0] = [request._replace(requirements=(), optional=()), request._replace(reinstall=())]
    if environment:
        yield from filter(None, (install_command(environment, part, environ) for part in parts))
    elif not plan.sync:
        yield install_line("pip", request, [*request.requirements, *request.optional])


def _environment_lines(plan: InstallPlan, folder: str) -> Iterator[str]:
    if venv := plan.new_venv:
        yield f"Create   {relative(venv.path, folder)} with Python {dotted(venv.base.version)} ({venv.base.executable})"
    elif environment := plan.context.environment:
        relative_root = relative(environment.root, folder)
        root = environment.root if relative_root.startswith("..") else relative_root
        yield f"Into     {root} (Python {plan.context.target.python})"
    if plan.route:
        yield f"For      {relative(plan.route.route.path, folder)}"
    machines = machines_planned_for(plan.context)
    if machines and "torch" in plan.changed and "torch" not in plan.builds:
        yield f"For      {machines}; whether it works there is known only after the download"
    elif machines:
        yield f"Fits     {machines}"


def _package_lines(plan: InstallPlan) -> Iterator[str]:
    new = new_packages(plan)
    installed = plan.context.environment.packages if plan.context.environment else {}
    for name in dict.fromkeys([*plan.removed, *new]):
        if name in installed:
            reason = "" if name in new else _why_removed(name, plan)
            yield f"Remove   {installed_name(name, plan)}{reason}"
    for name in plan.stranded:
        package = installed_name(name, plan)
        yield f"Break    {package}, which has no version for the new torch. It is not removed unless you say so."
    for text in new.values():
        yield f"Install  {text}"
    for name in reinstalled(plan):
        yield f"Install  {name}=={installed[name].version} (a reinstall{_why_reinstalled(name, plan)})"
    for package in plan.broken_dependents if plan.sync else ():
        if (name := package.partition(" ")[0]) in plan.changed and name not in new:
            yield f"Install  the project's wheel of {name} in place of {package}"
    for text in plan.request.optional:
        yield f"Install  {text}, if the project's sources have it"
    for search in plan.searches:
        old = f" in place of {installed_name(search.name, plan)}" if search.name in installed else ""
        condition = "" if search.is_paired else ", if a build of it works with this torch"
        yield f"Install  {search.request.requirements[0]}{old}{condition}"


def _other_package_lines(plan: InstallPlan) -> Iterator[str]:
    wanted, label = plan.others.wanted, "Install" if plan.without_others().is_empty else "Then"
    for route in {package.route.key: package.route for package in wanted}.values():
        new = [str(package) for package in wanted if package.route is route and not package.replaces]
        if new:
            yield f"{label:{LABEL_WIDTH}}{listed(new, most=len(new))}, from {name_of(route.path)}"
    for package in wanted:
        if package.replaces:
            yield f"Replace  {package.name} {package.replaces}, as the project asks for {package}"


def installed_name(name: str, plan: InstallPlan) -> str:
    context = plan.context
    if context.installed and name in context.installed.packages:
        return str(context.installed.packages[name])
    assert context.environment is not None
    return f"{name} {context.environment.packages[name].version}"


def reinstalled(plan: InstallPlan) -> list[str]:
    if plan.sync is None:
        return plan.request.reinstalled_names
    shown = {*plan.removed, *new_packages(plan)}
    return [name for name in plan.repair.reinstall if name not in shown]


def _why_removed(name: str, plan: InstallPlan) -> str:
    if name in plan.superseded:
        return ", as the new torch brings its own triton, with the same files"
    if rivals := _rivals(name, plan):
        return f", which installs the same files as {listed(rivals)}"
    if name in plan.diagnosis.altered or any(package.name == name for package in _contents(plan).damaged):
        return ", which is damaged"
    return ""


def _why_reinstalled(name: str, plan: InstallPlan) -> str:
    for package in _contents(plan).damaged:
        if package.name == name:
            state = "missing" if package.example.size is None else "damaged"
            return f", as {package.example.path} is {state}"
    if path := plan.diagnosis.altered.get(name):
        return f", as {path} has changed since it was installed"
    if rivals := _rivals(name, plan):
        return f", as {listed(rivals)} overwrote files of it"
    return ""


def _rivals(name: str, plan: InstallPlan) -> list[str]:
    conflicts = [conflict for conflict in _contents(plan).conflicts if name in conflict.packages]
    return [other for conflict in conflicts for other in conflict.packages if other != name]


def _contents(plan: InstallPlan) -> Contents:
    return plan.context.environment.contents if plan.context.environment else Contents()


def _comeback_notes(plan: InstallPlan) -> Iterator[str]:
    """Say what will bring back each package that is removed for colliding with another."""
    for name in plan.removed:
        if name not in (*plan.repair.remove, *plan.superseded):
            continue
        pairs = _contents(plan).required_by
        if requirers := [by for required, by in pairs if required == name and by not in plan.changed]:
            yield f"{name} is required by {listed(requirers)}, so installing or upgrading that brings it back."
        if plan.route and (note := _comeback_by_project(name, plan.route, is_required=bool(requirers))):
            yield note


def _comeback_by_project(name: str, result: RouteResult, *, is_required: bool) -> str | None:
    route = result.route
    for line in result.install.prediction.lines:
        if line.name == name and not line.constraint:
            return f"{name_of(line.span.path)} lists {name}, so its next install brings that back. Delete the line."
    # A lock also holds the packages of other systems, which nothing here requires.
    if not is_required or route.lock_path is None or not any(entry.name == name for entry in route.locked):
        return None
    fact = f"{name_of(route.lock_path)} has {name}, so the next {route.profile.install_verb} brings it back."
    if setting := route.profile.exclusion_setting:
        return f"{fact} To prevent that, write {setting.format(name=name)}."
    return fact


def _source_lines(plan: InstallPlan) -> Iterator[str]:
    requests = _downloading_requests(plan)
    if not requests:
        return
    addresses = addresses_of(plan)
    for address in addresses:
        yield f"From     {address}"
    if uses_default_index(plan):
        scope = ", for the rest" if addresses else ""
        yield f"From     your usual package index{scope}"
    if any(request.hashes for request in requests):
        yield "Check    each download against the project's hashes"


def uses_default_index(plan: InstallPlan) -> bool:
    return any(not request.index_url and not request.has_option("no-index") for request in _downloading_requests(plan))


def other_hosts(plan: InstallPlan, environ: Mapping[str, str]) -> list[str]:
    """Return the hosts that the plan names, other than PyTorch's and PyPI's."""
    urls = addresses_of(plan)
    required = [text for request in _downloading_requests(plan) for text in request.requirements]
    urls += [requirement.url for requirement in map(Requirement, required) if requirement.url]
    urls += [text.split()[-1] for request in plan.others.requests for text in request.locations]
    for variable in MIRROR_VARIABLES:
        urls = [url.replace(f"${{{variable}}}", environ.get(variable, "").strip()) for url in urls]
    hosts = dict.fromkeys(host_and_path(url)[0] for url in urls)
    indexes = plan.context.matrix.indexes
    return [host for host in hosts if host and host not in indexes.hosts and not indexes.is_pypis_own(host)]


def new_packages(plan: InstallPlan) -> dict[str, str]:
    """Return, by name, the words for each package that is to be installed."""
    if plan.sync is None or plan.route is None:
        return {Requirement(text).name: text for text in plan.request.requirements}
    return {
        name: str(package_of(plan.builds[name]) if name in plan.builds else requirement)
        for name, requirement in plan.route.install.requirements.items()
    }


def _downloading_requests(plan: InstallPlan) -> list[InstallRequest]:
    requests = [*(search.request for search in plan.searches), *plan.others.requests]
    if plan.sync or plan.request.requirements or plan.request.optional or plan.request.reinstall:
        requests.insert(0, plan.request)
    return requests


def addresses_of(plan: InstallPlan) -> list[str]:
    addresses = [address for request in _downloading_requests(plan) for address in request.addresses]
    addresses += [requirement.url for requirement in map(Requirement, plan.request.reinstall) if requirement.url]
    if plan.sync and plan.route:
        addresses[:0] = [option.value for option in project_options(plan.route.install) if "://" in option.value]
    return list({address.rstrip("/"): address for address in addresses}.values())
