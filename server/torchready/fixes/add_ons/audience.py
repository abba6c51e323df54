"""The other machines that read a line, and the markers that keep a wheel from them."""

from collections.abc import Iterator

from torchready.backends.target import Target, platform_target, possible_pythons
from torchready.fixes.add_ons.choosing import TorchOn, torch_of
from torchready.fixes.draft import Draft
from torchready.fixes.markers import MarkerSplit, split_by_processor, split_by_system
from torchready.model.numbers import dotted
from torchready.model.requirement import RequirementLine
from torchready.resolve.context import allows_python
from torchready.rules.context import PredictedInstall


def other_platforms(draft: Draft) -> Iterator[Target]:
    """Yield a machine for each other platform that the route is meant for."""
    route, own = draft.route, draft.install.target
    if route.role == "image":
        return
    for platform in draft.matrix.platforms:
        target = platform_target(platform, own.python)
        if platform != own.platform and route.intended_for.includes(target.os):
            yield target


def torch_on(draft: Draft, target: Target) -> TorchOn | None:
    """Return the torch that the route installs on another machine."""
    context = draft.context._replace(target=target)
    return torch_of(PredictedInstall(context.for_route(draft.route), draft.route))


def split_for_wheel(draft: Draft, line: RequirementLine) -> MarkerSplit:
    """Return the markers that tell this platform and Python from the others that read a line.

    What the line's own marker, the image or `requires-python` has settled is left out.
    """
    own, route = draft.install.target, draft.route
    readers = [target for target in other_platforms(draft) if target.applies(line.marker)]
    has_other_processor = any(target.os == own.os for target in readers)
    by_system, by_processor = split_by_system(own), split_by_processor(own)
    only_processor = MarkerSplit(
        by_processor.changed.rpartition(" and ")[2], by_processor.unchanged.rpartition(" or ")[2]
    )

    parts = [by_system] if any(target.os != own.os for target in readers) else []
    if has_other_processor or (route.root.runtime and route.root.runtime.is_image and not route.root.runtime.arch):
        parts.append(only_processor)
    if own.python and _is_read_by_other_pythons(draft, line):
        python = dotted(own.python.version[:2])
        parts.append(MarkerSplit(f'python_version == "{python}"', f'python_version != "{python}"'))
    return MarkerSplit(" and ".join(part.changed for part in parts), " or ".join(part.unchanged for part in parts))


def _is_read_by_other_pythons(draft: Draft, line: RequirementLine) -> bool:
    own, route = draft.install.target, draft.route
    if route.root.runtime and route.root.runtime.python:
        return False
    allowed = [python for python in possible_pythons(own, draft.matrix) if allows_python(route, python)]
    readers = {python.version[:2] for python in allowed if own._replace(python=python).applies(line.marker)}
    return len(readers) > 1
