"""Says, for `--verbose`, what each route installs and why it counts or does not."""

import logging

from torchready.checker.route import RouteResult
from torchready.checker.route_downgrade import Downgrade
from torchready.model.paths import relative
from torchready.project.files import try_read
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext

logger = logging.getLogger(__name__)


def log_route(result: RouteResult, downgrade: Downgrade | None, project: Project, context: CheckContext) -> None:
    if not logger.isEnabledFor(logging.DEBUG):
        return
    on_machine = f" on {context.name}" if context.name else ""
    name = _route_name(result.route, project)
    logger.debug("route %s%s: %s; %s", name, on_machine, _verdict(result), _standing(result, downgrade))


def _route_name(route: Route, project: Project) -> str:
    """Return a name such as "README.md:12" for a command, or "pyproject.toml (extra gpu)"."""
    name = relative(route.path, project.folder)
    if route.root.extra:
        return f"{name} ({' '.join(route.root.extra)})"
    if route.role not in ("command", "image"):
        return f"{name} ({route.root.name})" if route.root.name else name
    document = try_read(project.files, route.path)
    if document is None or route.kind == "notebook":
        return f"{name} ({route.root.name})"
    line = document.text.count("\n", 0, route.root.offset) + 1
    return f"{name}:{line}"


def _verdict(result: RouteResult) -> str:
    stack = result.install.stack
    installs = f"installs {stack.torch}" if stack else "installs no known build of torch"
    if result.fails:
        return f"{installs} and fails {', '.join(sorted(result.failing_rules))}"
    return f"{installs}, which fits" if result.is_known_to_fit else f"{installs}, with no verdict"


def _standing(result: RouteResult, downgrade: Downgrade | None) -> str:
    if downgrade is None:
        return "it counts, as no other route takes its place"
    if result.is_known_to_fit:
        return f"it is an alternative, as {downgrade.reason}"
    return f"it does not count, because {downgrade.reason}"
