"""The indexes and other options that a project gives its installer, and the user's mirror in place of PyTorch's."""

import re
from collections.abc import Callable, Iterator, Mapping

from torchready.actions.transaction import InstallRequest
from torchready.actions.transaction.install_request import source
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.paths import joined, parent, suffix_of
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption
from torchready.model.urls import host_and_path, redacted
from torchready.project.route import Route
from torchready.resolve.sources import Source, pytorch_source
from torchready.rules.context import PredictedInstall

MIRROR_VARIABLE = "TORCHREADY_MIRROR"
Texts = Callable[[str], str]
"""From a file's path to its text, with the planned edits."""

# The options that bear on an install and not on a prediction, so that the readers do not keep them.
_OTHER_OPTION = re.compile(
    r"""(?<![\w-])--(?:(trusted-host|only-binary|no-binary|all-releases|only-final)[= \t]+["']?([^\s"'`]+)"""
    r"|(pre|prefer-binary|require-hashes)(?![\w-]))"
)


def mirror_of(environ: Mapping[str, str]) -> str | None:
    """The mirror's address, or the variable that holds it where it has a password."""
    mirror = environ.get(MIRROR_VARIABLE, "").strip()
    if not mirror:
        return None
    return source(mirror).rstrip("/") if redacted(mirror) == mirror else f"${{{MIRROR_VARIABLE}}}"


def with_normal_mirror(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables for the installer, which puts a path after the mirror's address."""
    mirror = environ.get(MIRROR_VARIABLE, "").strip()
    return {**environ, MIRROR_VARIABLE: source(mirror).rstrip("/")} if mirror else dict(environ)


def own_options(install: PredictedInstall) -> list[InstallerOption]:
    """Without those of the user's configuration, which the installer reads by itself."""
    written = {(one.kind, one.value) for manifest in install.route.manifests for one in manifest.options}
    options = [one for one in install.route.options if one.span or (one.kind, one.value) in written]
    return [one for one in options if install.target.applies(one.marker)]


def is_official(source: Source, matrix: Matrix) -> bool:
    return host_and_path(source.base)[0] in matrix.indexes.hosts


def with_options(
    order: InstallRequest, install: PredictedInstall, texts: Texts, mirror: str | None, *, of_pytorch: bool
) -> InstallRequest:
    """Add the route's sources and options. Its PyTorch indexes are left out unless `of_pytorch` is set."""
    route, options = install.route, own_options(install)
    for option in options:
        pytorch = pytorch_source(option, install.matrix)
        if option.kind in ("no-index", "pre"):
            order = order._replace(options=(*order.options, (option.kind, "")))
        elif option.kind == "channel" or (pytorch and not of_pytorch):
            continue
        elif pytorch and mirror and is_official(pytorch, install.matrix):
            order = _with_mirrored(order, option, pytorch, mirror)
        else:
            order = _with_source(order, option, route)
    names_own_extra = any(one.kind == "extra-index-url" and not pytorch_source(one, install.matrix) for one in options)
    obeys_strategy = names_own_extra or (not mirror and any(one.kind == "extra-index-url" for one in options))
    return order._replace(
        options=tuple(dict.fromkeys([*order.options, *_other_options(route, texts)])),
        constraint_files=tuple(_files_for_the_installer(route)),
        merges_indexes=route.root.strategy == "merge" or not obeys_strategy,
        folder=route.project,
    )


def _with_source(order: InstallRequest, option: InstallerOption, route: Route) -> InstallRequest:
    address = _address(option, route)
    if option.value == PYPI_BY_NAME:
        # The default index serves beside the others.
        indexes = (*filter(None, [order.index_url]), *order.extra_index_urls)
        return order._replace(index_url=None, extra_index_urls=indexes) if option.kind == "extra-index-url" else order
    if option.kind == "bound-index":
        if "://" not in option.value or host_and_path(option.value)[1].endswith((".whl", ".git")):
            return order
        if option.flat:
            return order._replace(find_links=(*order.find_links, address))
        return order._replace(only_from={**order.only_from, option.package: address}) if option.package else order
    if option.kind == "find-links":
        return order._replace(find_links=(*order.find_links, address))
    if option.kind != "index-url":
        return order._replace(extra_index_urls=(*order.extra_index_urls, address))
    # In a file that pip reads, it also drops the extra indexes that came before it.
    drops_extras = route.installer == "pip" and option.syntax in ("lines", "yaml")
    return order._replace(index_url=address, extra_index_urls=() if drops_extras else order.extra_index_urls)


def _with_mirrored(order: InstallRequest, option: InstallerOption, pytorch: Source, mirror: str) -> InstallRequest:
    """A mirror may be plain lists of files and lack torch's dependencies, so the default index stays."""
    folder = f"{mirror}/{pytorch.directory}".rstrip("/")
    if option.kind == "bound-index":
        pages = [f"{folder}/{option.package}/"] if option.package else []
    elif option.kind == "find-links":
        pages = [f"{folder}/{pytorch.page}" + ("" if pytorch.page.endswith(".html") else "/")] if pytorch.page else []
    else:
        pages, order = [], order._replace(extra_index_urls=(*order.extra_index_urls, folder))
    return order._replace(mirror_links=(*order.mirror_links, *pages, f"{folder}/"))


def _address(option: InstallerOption, route: Route) -> str:
    value = option.value
    # Where a variable gives a relative path, the installer looks in the project's folder, in which it runs.
    if "://" in value or "${" in value:
        return value
    return joined(parent(option.span.path if option.span else route.path), value.removeprefix("file:"))


def _files_for_the_installer(route: Route) -> Iterator[str]:
    """The included files that are remote or named by a variable. Other requirements are only constraints here."""
    includes = [one for each in route.manifests for one in each.options if one.kind in ("requirement", "constraint")]
    unread = [one for one in includes if host_and_path(one.value)[0] or "${" in one.value]
    for refusal in route.unreadable_files:
        if not refusal.harmless and refusal.span not in [one.span for one in unread]:
            raise UserError(f"What to install is unclear, as {refusal.name} cannot be read: {refusal.reason}.")
    for option in unread:
        is_relative = option.span and "://" not in option.value and not option.value.startswith("${")
        yield joined(parent(option.span.path), option.value) if option.span and is_relative else option.value


def _other_options(route: Route, texts: Texts) -> Iterator[tuple[str, str]]:
    for manifest in route.manifests:
        if suffix_of(manifest.path) in ("toml", "py", "cfg", "ipynb"):
            continue
        text = texts(manifest.path)
        if manifest.path == route.path and route.role == "command":
            # One command, which may run over several lines.
            text = re.split(r"(?<![\\^`\r])\r?\n|&&|\|\||;\s", text[manifest.offset :], maxsplit=1)[0]
        for found in _OTHER_OPTION.finditer(without_comments(text)):
            yield (found[1], found[2]) if found[1] else (found[3], "")


def without_comments(text: str) -> str:
    return re.sub(r"(?<!\S)#.*", "", text)
