"""The pages of a simple package index, in HTML or JSON."""

import json
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from torchready.actions.update.client import BadReply, Client, Reply
from torchready.actions.update.wheel_names import DistributionFile, distribution

_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.5, */*;q=0.1"}


class Link(NamedTuple):
    url: str
    yanked: bool = False
    has_metadata: bool = False
    """Whether its metadata is served beside it."""
    size: int | None = None
    uploaded: str = ""
    """An ISO date, where the page gives one."""

    @property
    def name(self) -> str:
        return self._segments[-1]

    @property
    def folder(self) -> str:
        return self._segments[-2]

    @property
    def _segments(self) -> list[str]:
        return ["", *unquote(urlsplit(self.url).path).rstrip("/").split("/")]


class File(NamedTuple):
    link: Link
    name: DistributionFile


def read_links(client: Client, url: str, what: str) -> list[Link] | None:
    """None where there is no such page."""
    return client.get(url, what, _links, _ACCEPT)


def read_files(client: Client, url: str, what: str, package: str, *, expected: bool) -> list[File] | None:
    """The final releases on a package's page. Where some are `expected`, a page without any is a bad reply."""

    def read(reply: Reply) -> list[File]:
        files = files_of(_links(reply), package)
        if expected and not files:
            raise BadReply(f"the page lists no release of {package}")
        return files

    return client.get(url, what, read, _ACCEPT)


def files_of(links: list[Link], package: str) -> list[File]:
    return [File(link, name) for link in links if (name := distribution(link.name)) and name.package == package]


def _links(reply: Reply) -> list[Link]:
    if reply.body is None:
        raise BadReply("the reply is too long to be an index page")
    text = reply.body.decode("utf-8-sig", "replace").strip()
    if not text:
        raise BadReply("the reply is empty")
    try:
        return _from_json(text, reply.url) if text.startswith("{") else _from_html(text, reply.url)
    # html.parser asserts on some malformed declarations.
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError):
        raise BadReply("the reply is cut off or malformed") from None


def _from_json(text: str, base: str) -> list[Link]:
    page = json.loads(text)
    if "projects" in page:
        return [Link(urljoin(base, f"{project['name']}/")) for project in page["projects"]]
    return [
        Link(
            urljoin(base, file["url"]),
            bool(file.get("yanked")),
            bool(file.get("core-metadata") or file.get("dist-info-metadata")),
            file["size"] if isinstance(file.get("size"), int) else None,
            str(file.get("upload-time") or "")[:10],
        )
        for file in page["files"]
    ]


def _from_html(text: str, base: str) -> list[Link]:
    page = _Page(base)
    page.feed(text)
    # A server that states no length can stop anywhere, and only the markup then shows it.
    if page.is_open or not text.endswith(">"):
        raise BadReply("the reply is cut off or malformed")
    if not page.links and not page.is_document:
        raise BadReply("the reply is not an index page")
    return page.links


class _Page(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self._base = base
        self.links: list[Link] = []
        self.is_document = self.is_open = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag in ("html", "body"):
            self.is_document = self.is_open = True
        elif tag == "base" and (target := values.get("href")):
            self._base = urljoin(self._base, target)
        elif tag == "a" and (target := values.get("href")):
            has_metadata = "data-core-metadata" in values or "data-dist-info-metadata" in values
            uploaded = (values.get("data-upload-time") or "")[:10]
            self.links.append(Link(urljoin(self._base, target), "data-yanked" in values, has_metadata, None, uploaded))

    def handle_endtag(self, tag: str) -> None:
        if tag in ("html", "body"):
            self.is_open = False
