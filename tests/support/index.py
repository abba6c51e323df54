"""A package index on the loopback interface, whose wheels are made on demand from their file names.

with LoopbackIndex() as index:
    index.add("/pypi/simple", "numpy-1.26.4-py3-none-any.whl")
    index.add("/whl/cu124", Wheel("torch-2.5.1+cu124-py3-none-any.whl", requires=["numpy"]))
    index.add_page("/whl/torch_stable.html", "torch-2.3.1+cu121-py3-none-any.whl")
    subprocess.run([...], env=installer_environ(index, tmp_path))
"""

import base64
import hashlib
import io
import os
import re
import sys
import threading
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

PYPI = "/pypi/simple"


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Wheel(NamedTuple):
    filename: str
    requires: Sequence[str] = ()
    """Requires-Dist lines."""
    files: Mapping[str, str | bytes] = MappingProxyType({})
    """By path in the archive. `{dist-info}/` stands for the metadata folder."""
    requires_python: str | None = None

    @property
    def project(self) -> str:
        return _normalised(self.filename.split("-")[0])

    @property
    def digest(self) -> str:
        """As `--hash` takes it."""
        return f"sha256:{hashlib.sha256(self.archive()).hexdigest()}"

    def metadata(self) -> bytes:
        name, version = self.filename.split("-")[:2]
        extras = sorted(set(re.findall(r"extra == ['\"]([\w-]+)", " ".join(self.requires))))
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        if self.requires_python:
            lines.append(f"Requires-Python: {self.requires_python}")
        lines += [f"Provides-Extra: {extra}" for extra in extras]
        lines += [f"Requires-Dist: {requirement}" for requirement in self.requires]
        return "\n".join([*lines, ""]).encode()

    def archive(self) -> bytes:
        """The same bytes every time, because installers compare repeated downloads."""
        parts = self.filename.removesuffix(".whl").split("-")
        info = f"{parts[0]}-{parts[1]}.dist-info"
        tags = "".join(f"Tag: {'-'.join(tag)}\n" for tag in product(*(part.split(".") for part in parts[-3:])))
        members = {
            f"{info}/METADATA": self.metadata(),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\n{tags}".encode(),
        }
        for path, content in self.files.items():
            members[path.replace("{dist-info}", info)] = content.encode() if isinstance(content, str) else content
        record = "".join(f"{path},sha256={_digest(content)},{len(content)}\n" for path, content in members.items())
        members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in members.items():
                member = zipfile.ZipInfo(path)
                member.external_attr = 0o100644 << 16
                archive.writestr(member, content)
        return buffer.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


class Stall(NamedTuple):
    """A download that stops halfway until `release` is set."""

    reached: threading.Event
    release: threading.Event


class LoopbackIndex:
    """Serves while its `with` block runs. Paths start with `/`."""

    def __init__(self) -> None:
        self.requests: list[str] = []
        """The decoded path of every GET so far."""
        self.credentials: set[str] = set()
        """Each `user:password` that was sent."""
        self._projects: dict[str, set[str]] = {}
        self._pages: dict[str, dict[str, Wheel]] = {}
        self._files: dict[str, Wheel] = {}
        self._faults: dict[str, int | Stall | None] = {}
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> "LoopbackIndex":
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.mend()
        self._server.shutdown()
        self._server.server_close()

    def add(self, prefix: str, *wheels: Wheel | str) -> None:
        """Publish in the PEP 503 index at `prefix`. The files are at `prefix/FILENAME`."""
        prefix = prefix.rstrip("/")
        projects = self._projects.setdefault(prefix, set())
        for wheel in map(_as_wheel, wheels):
            projects.add(wheel.project)
            self.link(f"{prefix}/{wheel.project}", prefix, wheel)

    def add_page(self, path: str, *wheels: Wheel | str) -> None:
        """Publish on the flat find-links page at `path`. The files lie beside it."""
        path = path.rstrip("/")
        self._pages.setdefault(path, {})
        for wheel in map(_as_wheel, wheels):
            self.link(path, path.rpartition("/")[0], wheel)

    def fail(self, filename: str, status: int = 404) -> None:
        """Answer every request for this wheel with an error. Installers retry a 5xx slowly."""
        self._faults[filename] = status

    def cut_off(self, filename: str) -> None:
        """Close the connection halfway through every download of this wheel."""
        self._faults[filename] = None

    def stall(self, filename: str) -> Stall:
        stall = self._faults[filename] = Stall(threading.Event(), threading.Event())
        return stall

    def mend(self) -> None:
        """Undo `fail`, `cut_off` and `stall`."""
        faults, self._faults = self._faults, {}
        for fault in faults.values():
            if isinstance(fault, Stall):
                fault.release.set()

    @property
    def downloads(self) -> list[str]:
        """The file names of the wheels asked for so far."""
        return [path.rpartition("/")[2] for path in self.requests if path.endswith(".whl")]

    def link(self, page: str, folder: str, wheel: Wheel) -> None:
        """Publish a file that lies in `folder` on the page at `page`."""
        location = f"{folder}/{wheel.filename}"
        self._files[location] = wheel
        self._pages.setdefault(page, {})[location] = wheel

    def _page(self, path: str) -> bytes | None:
        if path in self._pages:
            return _html(_link(location, wheel) for location, wheel in self._pages[path].items())
        if path in self._projects:
            return _html(f'<a href="{name}/">{name}</a>' for name in sorted(self._projects[path]))
        return None


def _as_wheel(wheel: Wheel | str) -> Wheel:
    return Wheel(wheel) if isinstance(wheel, str) else wheel


def _link(location: str, wheel: Wheel) -> str:
    python = (wheel.requires_python or "").replace(">", "&gt;").replace("<", "&lt;")
    attribute = f' data-requires-python="{python}"' if python else ""
    return f'<a href="{quote(location)}"{attribute}>{wheel.filename}</a>'


def _html(links: Iterable[str]) -> bytes:
    return ("<!DOCTYPE html>\n<html><body>\n" + "<br/>\n".join(links) + "\n</body></html>\n").encode()


class _Server(ThreadingHTTPServer):
    index: LoopbackIndex
    request_queue_size = 128

    def handle_error(self, request, client_address) -> None:
        # Installers hang up as soon as they have read a wheel's metadata, and tests kill them.
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        index = self.server.index
        path = unquote(urlsplit(self.path).path)
        if self.command == "GET":
            index.requests.append(path)
        if sent := self.headers.get("Authorization"):
            index.credentials.add(base64.b64decode(sent.split()[-1]).decode())
        if wheel := index._files.get(path):
            self._send_wheel(wheel)
        elif (page := index._page(path.rstrip("/"))) is not None:
            # Never cacheable, so that nothing under test can rest on an installer's cache of pages.
            self._send(200, page, {"Content-Type": "text/html", "Cache-Control": "no-store"})
        else:
            self._send(403 if path.startswith("/whl") else 404, b"", {})

    do_HEAD = do_GET

    def _send_wheel(self, wheel: Wheel) -> None:
        fault = self.server.index._faults.get(wheel.filename, 200)
        body = wheel.archive()
        headers = {"Content-Type": "application/octet-stream"}
        if isinstance(fault, int):
            self._send(fault, body if fault == 200 else b"", headers)
            return
        half = len(body) // 2
        self._send(200, body[:half], headers | {"Content-Length": str(len(body))})
        if fault and self.command == "GET":
            fault.reached.set()
            fault.release.wait()
            self.wfile.write(body[half:])

    def _send(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Requests are kept in `LoopbackIndex.requests` instead."""


def installer_environ(index: LoopbackIndex, home: Path) -> dict[str, str]:
    """Variables under which pip and uv know only `index`, with `PYPI` as their default, and keep files in `home`.

    The running Python's folder leads PATH, so that the uv installed beside it is found.
    """
    foreign = re.compile(r"(PIP|UV|CONDA|XDG|TORCHREADY)_.*|PYTHON.*|UV|VIRTUAL_ENV|NETRC|.*_PROXY", re.IGNORECASE)
    kept = {name: value for name, value in os.environ.items() if not foreign.fullmatch(name)}
    return kept | {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
        "NO_PROXY": "*",
        "XDG_CACHE_HOME": str(home / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": index.url + PYPI,
        "PIP_CACHE_DIR": str(home / "pip-cache"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_RETRIES": "0",
        "PIP_RESUME_RETRIES": "0",
        "UV_NO_CONFIG": "1",
        # Unlike UV_DEFAULT_INDEX, this one gives way to --index-url.
        "UV_INDEX_URL": index.url + PYPI,
        "UV_CACHE_DIR": str(home / "uv-cache"),
        "UV_HTTP_RETRIES": "0",
        "UV_PYTHON_DOWNLOADS": "never",
    }
