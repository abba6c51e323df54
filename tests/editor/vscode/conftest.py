"""Real VS Code with the packaged extension.

`.ci/extension` installs the tools and runs these tests. A plain `pytest` leaves them out, and need not have Playwright.
"""

import compileall
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from tests.editor.vscode.code_server import PATIENCE_SECONDS, CodeServer, until
from tests.editor.vscode.projects import publish
from tests.support.index import LoopbackIndex, installer_environ
from tests.support.nvml import stand_in
from tests.support.tools import program

collect_ignore_glob = [] if os.environ.get("TORCHREADY_TEST_VSIX") else ["test_*.py"]


@pytest.fixture(scope="session")
def vsix() -> Path:
    return Path(os.environ["TORCHREADY_TEST_VSIX"]).resolve()


@pytest.fixture(scope="session")
def code_server_prefix() -> Path:
    return Path(os.environ["TORCHREADY_TEST_CODE_SERVER"]).resolve()


@pytest.fixture(scope="session")
def installed(code_server_prefix: Path, vsix: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The extension's folder, as VS Code unpacks it."""
    server = CodeServer(code_server_prefix, tmp_path_factory.mktemp("installing"), {"PATH": os.defpath})
    server.install(vsix)
    folder = next(server.extensions.glob("torchready.torchready-*"))
    # Each test gets a copy, whose server would otherwise compile it again.
    compileall.compile_dir(folder / "python/libs", quiet=1)
    return folder


@pytest.fixture(scope="module")
def browser(installed: Path):
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium-headless-shell")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    offline = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture
def index() -> Iterator[LoopbackIndex]:
    with LoopbackIndex() as index:
        publish(index)
        yield index


@pytest.fixture
def project(tmp_path: Path) -> Path:
    """Its name would not survive a shell."""
    folder = tmp_path / "cats & dogs"
    folder.mkdir()
    return folder


@pytest.fixture
def environ(index: LoopbackIndex, tmp_path: Path) -> dict[str, str]:
    """A machine with an RTX 4090, whose PATH has one Python and no torchready."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(os.path.realpath(sys.executable))
    for name in ("bash", "sh", "cat", "cut", "env", "ps", "sed", "uname"):
        (programs / name).symlink_to(shutil.which(name) or f"/bin/{name}")
    pip = {name: value for name, value in installer_environ(index, tmp_path).items() if name.startswith("PIP_")}
    shell = {"PATH": str(programs), "SHELL": str(programs / "bash"), "LANG": "C.UTF-8"}
    return {**pip, **stand_in(cuda=(12, 8)), **shell}


@pytest.fixture
def python_extension(tmp_path: Path) -> Callable[..., Path]:
    """Makes a stand-in for "python", "vscode-python-envs" or "jupyter", with $STAND_IN_INTERPRETER selected."""

    def make(name: str, publisher: str = "ms-python") -> Path:
        folder = shutil.copytree(Path(__file__).with_name("python_extension"), tmp_path / f"{publisher}.{name}-0.0.1")
        manifest = json.loads((folder / "package.json").read_text())
        (folder / "package.json").write_text(json.dumps(manifest | {"name": name, "publisher": publisher}))
        return folder

    return make


@pytest.fixture
def vscode(browser, installed: Path, code_server_prefix: Path, environ: dict[str, str], tmp_path: Path):
    """Opens a folder or a .code-workspace file. What the window last showed is left in the test's folder."""
    from tests.editor.vscode.window import Window

    context = browser.new_context(
        viewport={"width": 1100, "height": 640},
        permissions=["clipboard-read", "clipboard-write"],
        # code-server would otherwise compress all of VS Code for each window.
        extra_http_headers={"Accept-Encoding": "identity"},
    )
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    page = context.new_page()
    servers: list[CodeServer] = []

    def open_window(
        path: Path, settings: Mapping[str, object] | None = None, *, trusted: bool = True, beside: Path | None = None
    ) -> Window:
        server = CodeServer(code_server_prefix, tmp_path / "profile", environ)
        servers.append(server)
        for extension in filter(None, (installed, beside)):
            shutil.copytree(extension, server.extensions / extension.name)
        address = server.start(settings or {}, trusted=trusted)
        page.goto(f"{address}/?{urlencode({'folder' if path.is_dir() else 'workspace': path}, quote_via=quote)}")
        page.locator(".explorer-folders-view .monaco-list-row").first.wait_for()
        until(server.extension_logs, "the extension to be activated")
        return Window(page, server)

    yield open_window
    try:
        page.screenshot(path=tmp_path / "last.png")
        context.close()
    finally:
        for server in servers:
            server.stop()
            print(*(log.read_text() for log in server.extension_logs()))
