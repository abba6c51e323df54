"""Which address of PyTorch's index a fix may write into a file."""

import re

from torchready.fixes.draft import Draft
from torchready.fixes.syntax import NotEditable
from torchready.matrix.indexes import Indexes
from torchready.model.paths import is_within, name_of
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption
from torchready.model.urls import host_and_path
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.sources import Source

_UV_FILES = ("UV_CONSTRAINT", "UV_OVERRIDE")
_WITHOUT_SECRETS = re.compile(r"https?://[\w.-]+(?::[0-9]+)?(?:/[a-z][a-z._+-]{0,23})*")
"""No credentials, and only plain words in the path, where a token could stand: `https://example.org/pytorch/whl`."""


def is_users_file(path: str, project: Project) -> bool:
    """Whether it is part of the user's configuration: a constraints file that this names, or a uv.toml further up."""
    context = project.context
    named = [option.value for option in context.configured if option.kind == "constraint"]
    named += [name for variable in _UV_FILES for name in (context.uv.variables.get(variable) or "").split()]
    is_above = name_of(path) == "uv.toml" and not is_within(path, project.folder)
    return is_above or any(name.replace("\\", "/") == path for name in named)


def is_users(option: InstallerOption | None, route: Route, project: Project) -> bool:
    """Whether it comes from the user's configuration or variables, and not from one that a project's file sets."""
    if option is None:
        return False
    if option.span is not None:
        return is_users_file(option.span.path, project)
    written = (one for manifest in route.manifests for one in manifest.options)
    in_command = option.origin in route.root.uv_variables or any(
        (one.value, one.origin) == (option.value, option.origin) for one in written
    )
    return bool(option.origin) and not in_command


def own_pytorch_sources(draft: Draft) -> list[Source]:
    sources = draft.install.prediction.sources.pytorch
    return [source for source in sources if not is_users(source.option, draft.route, draft.project)]


def index_base(draft: Draft, path: str) -> str:
    """The address to write into the file at `path`: the project's own mirror, or else PyTorch's. Raises NotEditable."""
    for source in own_pytorch_sources(draft):
        # What is not in the text came from a variable, or from another file.
        if source.base in draft.document(path).text:
            return source.base
        named_at = source.option.span if source.option else None
        in_project = named_at and is_within(named_at.path, draft.project.folder) and source.base in draft.text(named_at)
        if in_project and _WITHOUT_SECRETS.fullmatch(source.base):
            return source.base
    if is_private(draft):
        raise NotEditable
    return draft.context.matrix.indexes.url


def is_private(draft: Draft) -> bool:
    """Whether the route and its file keep to private hosts, or to no host at all."""
    project, matrix = draft.project, draft.context.matrix
    routes = [route for route in project.routes if route.path == draft.route.path]
    options = [option for route in routes for option in route.options if not is_users(option, route, project)]
    urls = [option.value for option in options if option.kind != "channel"]
    urls += [url for route in routes for url in route.root.explicit_indexes]
    urls += [line.url for route in routes for line in route.lines if line.url and line.name in matrix.tracked]
    if any(_is_public(url, matrix.indexes) for url in urls):
        return False
    is_offline = any(option.kind == "no-index" and option in options for option in draft.route.options)
    return is_offline or any(host_and_path(url)[0] for url in urls)


def _is_public(url: str, indexes: Indexes) -> bool:
    if url == PYPI_BY_NAME or host_and_path(url)[0] in indexes.hosts:
        return True
    return indexes.is_pypi(url) or indexes.is_unrelated(url) or indexes.has_own_builds(url)
