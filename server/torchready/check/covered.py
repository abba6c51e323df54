"""Files that are not installed by themselves, because something else in the project comes first."""

import re
from collections.abc import Sequence

from torchready.check.audience import is_for_others, is_tagged, names_cuda
from torchready.check.chains import is_in_a_failing_image, keeps_torch
from torchready.check.excuse import Excuse
from torchready.check.route import RouteResult, check_route
from torchready.model.paths import is_within, name_of, relative
from torchready.model.requirement import TORCH_BACKEND
from torchready.model.variant import cuda_version
from torchready.project.mentions import Mention
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.resolve.fit import driver_gap


def covered(
    result: RouteResult, results: Sequence[RouteResult], mentions: Sequence[Mention], context: CheckContext
) -> Excuse | None:
    found = _compiled(result, results) or _mentioned(result, results, mentions, context) or _added_on(result, results)
    found = found or _with_automatic_backend(result, results, context)
    return found or (None if context.environment else _in_an_image(result, results))


def _added_on(result: RouteResult, results: Sequence[RouteResult]) -> Excuse | None:
    """A file that is installed on top of the project's own: it only pulls torch in, or it is a side file."""
    route, torch = result.install.route, result.install.requirements.get("torch")
    if torch is None or route.kind != "requirements" or route.root.options or route.locked:
        return None
    for other in results:
        own, theirs = other.install.route, other.install.requirements.get("torch")
        is_sibling = own.project == route.project
        is_above = (
            own.role == "manifest" and is_within(route.project, own.project) and not (is_sibling and _is_plain(route))
        )
        if theirs is None or theirs.via or other is result or not is_above or is_for_others(other):
            continue
        if torch.via or (is_sibling and _is_plain(own) and not is_tagged(result) and keeps_torch(result, other)):
            return Excuse(f"Install {relative(own.path, route.project)} first, which names torch.", whole=False)
    return None


def _is_plain(route: Route) -> bool:
    return name_of(route.path).lower() == "requirements.txt"


def _compiled(result: RouteResult, results: Sequence[RouteResult]) -> Excuse | None:
    """Its source has the same faults, and can be edited."""
    route, faults = result.install.route, {finding.rule for finding in result.findings if finding.fails}
    for other in results if route.root.generator and faults else ():
        source = other.install.route
        if route.path == source.lock_path and faults <= {finding.rule for finding in other.findings if finding.fails}:
            return Excuse(f"Correct {name_of(source.path)}, and compile it again.")
    return None


def _in_an_image(result: RouteResult, results: Sequence[RouteResult]) -> Excuse | None:
    """On Linux, with no sign of an install outside Docker, an image that installs the file is a route that fits."""
    route = result.install.route
    for other in results if result.install.target.os == "linux" else ():
        image = other.install.route
        if image.role != "image" or route.path not in image.paths or is_for_others(other):
            continue
        if other.is_known_to_fit and not is_in_a_failing_image(other, results):
            advice = f"The image of {relative(image.path, route.project)} fits. Outside it, run `torchready install`."
            return Excuse(advice, whole=False, is_still_installed=True)
    return None


def _mentioned(
    result: RouteResult, results: Sequence[RouteResult], mentions: Sequence[Mention], context: CheckContext
) -> Excuse | None:
    """A launcher that installs torch first, or text that says to."""
    route, torch = result.install.route, result.install.requirements.get("torch")
    if torch is None or names_cuda(result) or not result.fails:
        return None
    own = [one for one in mentions if one.project == route.project and (one.installs or torch.via)]
    # A document with a command for this machine has been weighed as a route already.
    weighed = {one.install.route.path for one in results if own and names_cuda(one) and not is_for_others(one)}
    for mention in own:
        if mention.path in weighed or not any(
            _prepares_for(check_route(first, context), result) for first in mention.routes
        ):
            continue
        name = relative(mention.path, route.project)
        if mention.installs:
            return Excuse(f"{name} installs torch from a CUDA index first, so start with that.", whole=False)
        return Excuse(f"Install torch first, as {name} says.", whole=False)
    if not own or any(mention.routes for mention in own):
        return None
    name = relative(own[0].path, route.project)
    return Excuse(f"Install torch first, as {name} says.", whole=False, unjudged=own[0].path)


def _with_automatic_backend(
    result: RouteResult, results: Sequence[RouteResult], context: CheckContext
) -> Excuse | None:
    """A command with uv's `--torch-backend auto`, where the build that this takes fits."""
    route = result.install.route
    if not result.fails or names_cuda(result):
        return None
    for other in results:
        command = other.install.route
        if command.role != "command" or command.project != route.project or is_for_others(other):
            continue
        chosen = _as_uv_chooses(command, context)
        if chosen and _prepares_for(chosen, result):
            return Excuse(f"On this machine, use {command.instruction}.", whole=False)
    return None


def _as_uv_chooses(command: Route, context: CheckContext) -> RouteResult | None:
    """uv takes torch from the newest CUDA index that the driver allows and that has a match, whatever the GPU."""
    target, matrix = context.target, context.matrix
    auto = next((one for one in command.options if one.setting == TORCH_BACKEND and one.value == "auto"), None)
    if auto is None or not target.gpus or target.driver.state != "ok":
        return None
    backends = [name for name in matrix.indexes.directories if re.fullmatch("cu[0-9]+", name)]
    for backend in sorted(backends, key=lambda name: cuda_version(name) or (), reverse=True):
        if driver_gap(backend, target, matrix):
            continue
        options = tuple(one._replace(value=backend) if one is auto else one for one in command.options)
        result = check_route(command._replace(options=options), context)
        if result.install.prediction.failure is None:
            return result
    return None


def _prepares_for(first: RouteResult, result: RouteResult) -> bool:
    return first.is_known_to_fit and keeps_torch(result, first)
