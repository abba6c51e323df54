"""Choosing which of a project's routes `install` follows."""

from torchready.actions.install.diagnosis import diagnose
from torchready.backends.registry import required_backend
from torchready.checker.route import RouteResult
from torchready.checker.route_intent import is_specific
from torchready.model.errors import UserError
from torchready.rules.messages import name_one_project
from torchready.session.session import Session


def choose_route(session: Session) -> RouteResult | None:
    """Choose the route to install. Among several sub-projects the user must choose, unless a repair is all it takes."""
    route = closest_route(session)
    folders = list(dict.fromkeys(result.route.project for result in _routes_of_wheels(session)))
    if len(folders) < 2:
        return route
    is_broken = any(finding.remedy for finding in session.report.state.installed)
    if is_broken and diagnose(route, session.context, {}).has_right_builds:
        return route
    arguments = [session.argument_for(folder) for folder in folders]
    raise UserError(name_one_project(arguments, "install"))


def closest_route(session: Session) -> RouteResult | None:
    """Return a route that fits, and of those the one that is installed."""
    stack, routes = session.context.installed, _routes_of_wheels(session)
    if stack is None and required_backend(session.context.target) and any(map(_is_for_gpu, routes)):
        # A project with a file for this GPU does not mean its plain one for the CPU to be taken, even if that one fits.
        routes = [result for result in routes if not result.install.asks_for_cpu]
    return min(routes, key=lambda result: (not result.fits, bool(result.install.unmet_by(stack))), default=None)


def _is_for_gpu(result: RouteResult) -> bool:
    return is_specific(result) and not result.install.asks_for_cpu


def _routes_of_wheels(session: Session) -> list[RouteResult]:
    """Return the top folder's own routes that are not conda's, or if it has none, those of its sub-projects."""
    routes = [result for result in session.report.own_routes if not result.route.profile.uses_conda]
    at_top = [result for result in routes if result.route.project == session.folder]
    return at_top if at_top else routes
