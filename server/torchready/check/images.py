"""The findings of Docker images, which belong in their Dockerfiles."""

from collections.abc import Iterable, Iterator, Mapping

from torchready.model.finding import Finding
from torchready.model.paths import name_of, relative
from torchready.model.text import Span
from torchready.project.route import Route


def in_dockerfiles(
    of_images: Iterable[Finding], of_project: Iterable[Finding], routes: Mapping[str, Route], *, is_only_way: bool
) -> Iterator[Finding]:
    """Each on its Dockerfile's line, unless the file that the image installs has the same fault on this machine.

    `is_only_way` says that the project is not installed directly here, so that the image decides the status.
    """
    reported = {(finding.rule, finding.span) for finding in of_project if finding.fails}
    for finding in of_images:
        if finding.topic == "machine" or finding.span is None or finding.route is None:
            yield finding
            continue
        if (finding.rule, finding.span) in reported:
            continue
        route = routes[finding.route]
        if finding.span.path != route.path:
            fact = f"In this image, from {relative(finding.span.path, route.project)}: {finding.fact}"
            finding = finding._replace(fact=fact, span=_line_that_installs(finding.span, route), origin=finding.span)
        yield finding._replace(topic="image") if finding.topic == "pins" and not is_only_way else finding


def _line_that_installs(span: Span, route: Route) -> Span:
    includes = [one for one in route.root.options if one.kind in ("requirement", "constraint", "project") and one.span]
    named = [one for one in includes if name_of(one.value) == name_of(span.path)]
    first = next((one.span for one in (*named, *includes)), None)
    return first or Span(route.path, route.root.offset, route.root.offset)
