"""Both indexes on the loopback interface. PyTorch's pages have the markup that its generator writes."""

import base64
import gzip
import json
import re
import sys
import threading
from collections import Counter
from functools import cache
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from tests.support.index import Wheel
from torchready.system.matrix_files import bundled_matrix

PYPI = "/pypi/simple"
LINUX, WINDOWS, MAC = "manylinux_2_28_x86_64", "win_amd64", "macosx_14_0_arm64"
_TAGS = {
    "any": "any",
    "linux-aarch64": "linux_aarch64",
    "linux-x86_64": "linux_x86_64",
    "macos-arm64": MAC,
    "macos-x86_64": "macosx_10_9_x86_64",
    "windows-arm64": "win_arm64",
    "windows-x86_64": WINDOWS,
}


class Request(NamedTuple):
    path: str
    authorization: str | None


class Raw(NamedTuple):
    """A reply in place of the right one. With no `length`, the closing of the connection ends it."""

    body: bytes = b""
    status: int = 200
    length: int | None = None
    headers: tuple[tuple[str, str], ...] = ()


def wheel(package, version, platform, *requires, python="cp312", inside=None, requires_python=None):
    """`inside` is the text of its version.py."""
    tags = {"py3": "py3-none", "py2": "py2-none"}.get(python, f"{python.rstrip('t')}-{python}")
    tags = python if "-" in python else tags
    files = {f"{package}/version.py": inside} if inside else {}
    return Wheel(f"{package}-{version}-{tags}-{platform}.whl", requires, files, requires_python)


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@cache
def _known_files():
    """One wheel for each row of the bundled data that rests on a seen file, with its place."""
    matrix, files = bundled_matrix(), []
    for platform, tag in _TAGS.items():
        for package, rows in matrix.data(f"builds/{platform}").items():
            for row in rows:
                version = f"{row['version']}+{row['label']}" if "label" in row else row["version"]
                one = wheel(package, version, tag, python=row["pythons"].split()[-1])
                if row["evidence"] == "seen" or row["where"] == "pypi":
                    files += [(place, one, row.get("yanked")) for place in row["where"].split()]
    for package in set(matrix.family) - set(matrix.packages.with_index_builds):
        row = matrix.data("companions")[package][-1]
        files += [
            ("pypi", wheel(package, row["version"], _TAGS[platform], python=pythons.split()[-1]), row.get("yanked"))
            for platform, pythons in row["wheels"].items()
        ]
    return files


class Site:
    """It starts with what the bundled data has seen, and serves while its `with` block runs."""

    def __init__(self, tls=None):
        self.pypi = [one for place, one, _ in _known_files() if place == "pypi"]
        self.yanked = {one.filename for place, one, yanked in _known_files() if yanked}
        self.directories = {}
        """Wheels by directory, with "" for the root."""
        for place, one, _ in _known_files():
            if re.fullmatch(r"whl(/[a-z0-9.]+)?", place):
                self.directories.setdefault(place[4:], []).append(one)
        self.uploaded = {}
        self.layout = "official"
        """Or a mirror's: "rewritten" has only the directories' pages and hides the folders, "flat" lists files."""
        self.speaks_json = self.serves_ranges = True
        self.serves_metadata = False
        self.login = None
        self.faults = {}
        """By path: a function from the right body to a `Raw`, and how many times to use it."""
        self.requests = []
        self.bytes_sent = Counter()
        self._server = LoopbackServer(_Handler)
        self._server.site = self
        if tls:
            # Each handshake is left to its own thread, so that one slow client holds up no other.
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop()

    def add(self, directory, *wheels):
        self.directories.setdefault(directory, []).extend(wheels)

    def spoil(self, path, spoiler, times=10**6):
        self.faults[path] = [spoiler, times]

    def file(self, path):
        folder, _, name = path.rpartition("/")
        own = self.pypi if folder == "/pypi/files" else [one for wheels in self.directories.values() for one in wheels]
        return next((one for one in own if one.filename == name), None)

    def page(self, path, accept):
        if path.startswith(f"{PYPI}/"):
            return self._pypi_page(path.split("/")[3], self.speaks_json and "json" in accept)
        found = re.fullmatch(r"/whl/(?:(?!torch)([^/]+)/)?(?:(torch\w*)/)?", path)
        directory, package = found.groups() if found else ("absent", None)
        if directory and directory not in self.directories:
            return None
        if self.layout == "flat":
            own = self.directories[directory] if directory and not package else ()
            return "".join(f'<a href="{quote(one.filename)}">{one.filename}</a><br>\n' for one in own) or None
        if not package:
            names = ["numpy", "torch", *([] if directory else filter(None, self.directories))]
            return _generated(f'<a href="{name}/">{name}</a><br/>' for name in sorted(names))
        if self.layout == "rewritten" and not directory:
            return None
        places = [directory, ""] if directory else self.directories
        links = [
            self._link(place, one) for place in places for one in self.directories[place] if one.project == package
        ]
        return _generated([f"<h1>Links for {package}</h1>", *links]) if links else None

    def _link(self, directory, one):
        folder = f"/whl/{directory}".rstrip("/") if self.layout == "official" else "../../packages/1"
        beside = ' data-dist-info-metadata="sha256=00" data-core-metadata="sha256=00"' * self.serves_metadata
        return f'<a href="{folder}/{quote(one.filename)}#sha256=00"{beside}>{one.filename}</a><br/>'

    def _pypi_page(self, package, as_json):
        files = [
            {
                "filename": one.filename,
                "url": f"../../files/{quote(one.filename)}",
                "yanked": one.filename in self.yanked,
                "core-metadata": self.serves_metadata,
                "size": 540_400_000,
                "upload-time": self.uploaded.get(one.filename, "2001-01-01") + "T12:00:00Z",
            }
            for one in self.pypi
            if one.project == package
        ]
        if as_json and files:
            return json.dumps({"meta": {"api-version": "1.1"}, "name": package, "files": files})
        marks = {"yanked": " data-yanked", "core-metadata": ' data-core-metadata="true"'}
        links = [
            f'<a href="{escape(file["url"])}"{"".join(marks[key] for key in marks if file[key])}>{file["filename"]}</a>'
            for file in files
        ]
        return _generated(links) if links else None


def _generated(lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"<!DOCTYPE html>\n<html>\n  <body>\n{body}  </body>\n</html>\n<!--TIMESTAMP 1773561600-->"


class LoopbackServer(ThreadingHTTPServer):
    # An update opens more connections at once than the default lets wait.
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def start(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        # The client hangs up on replies that it refuses.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server.site, unquote(urlsplit(self.path).path)
        site.requests.append(Request(path, self.headers.get("Authorization")))
        reply, fault = self._reply(site, path), site.faults.get(path)
        if fault and fault[1]:
            fault[1] -= 1
            reply = fault[0](reply.body)
        elif reply.status == 200 and "gzip" in self.headers.get("Accept-Encoding", ""):
            reply = Raw(packed := gzip.compress(reply.body, 1), 200, len(packed), (("Content-Encoding", "gzip"),))
        site.bytes_sent[path] += len(reply.body)
        self.send_response(reply.status)
        for name, value in (*reply.headers, *([("Content-Length", reply.length)] if reply.length is not None else ())):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def _reply(self, site, path):
        if site.login and self.headers.get("Authorization") != basic(site.login):
            return Raw(status=401)
        if path.endswith(".whl.metadata") and site.serves_metadata:
            body = site.file(path.removesuffix(".metadata")).metadata()
        elif path.endswith(".whl") and (one := site.file(path)):
            body = one.archive()
            if site.serves_ranges and (part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
                piece = body[int(part[1]) : int(part[2]) + 1]
                return Raw(piece, 206, len(piece), (("Content-Range", f"bytes {part[1]}-{part[2]}/{len(body)}"),))
        elif page := site.page(path, self.headers.get("Accept", "")):
            body = page.encode()
        else:
            return Raw(b"<Error><Code>AccessDenied</Code></Error>", 403 if path.startswith("/whl") else 404)
        return Raw(body, 200, len(body))

    def log_message(self, *_):
        """Requests are kept in `Site.requests` instead."""
