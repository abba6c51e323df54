"""A minimal client that times a language server."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

CAPABILITIES = {"workspace": {"inlayHint": {"refreshSupport": True}}}
EMPTY_SERVER = """
from lsprotocol import types
from pygls.lsp.server import LanguageServer

server = LanguageServer("empty", "1", text_document_sync_kind=types.TextDocumentSyncKind.Full)

def publish(params):
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))

server.feature(types.TEXT_DOCUMENT_DID_OPEN)(lambda params: publish(params))
server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(lambda params: publish(params))
server.start_io()
"""


class ServerDriver:
    """A running server with one file open."""

    def __init__(
        self, command: list[str], folder: Path, machine: Path, file: str = "requirements.txt", /, **options: str
    ) -> None:
        self._uri, self._text = (folder / file).as_uri(), (folder / file).read_text()
        self._edits = 0
        start = time.perf_counter()
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        options["machine"] = str(machine)
        start_up = {"capabilities": CAPABILITIES, "rootUri": folder.as_uri(), "initializationOptions": options}
        self._send("initialize", start_up, id=0)
        self._wait_for_response()
        self._send("initialized", {})
        self._send(
            "textDocument/didOpen",
            {"textDocument": {"uri": self._uri, "languageId": "", "version": 0, "text": self._text}},
        )
        self._wait_for_diagnostics()
        self.started_in = (time.perf_counter() - start) * 1000

    def __enter__(self) -> "ServerDriver":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def edit(self) -> float:
        """Time one edit. Each is new to the server, and changes the torch that is pinned."""
        self._edits += 1
        pins = ("2.5.1", "0.20.1") if self._edits % 2 else ("2.6.0", "0.21.0")
        text = self._text.replace("2.5.1", pins[0]).replace("0.20.1", pins[1])
        text = text.replace("requests", f"package{self._edits}")
        start = time.perf_counter()
        self._send(
            "textDocument/didChange",
            {"textDocument": {"uri": self._uri, "version": self._edits}, "contentChanges": [{"text": text}]},
        )
        self._wait_for_diagnostics()
        return (time.perf_counter() - start) * 1000

    def cpu_of_edit(self) -> float:
        """Return the CPU time that the server spends on one edit, and in the moment after its diagnostics."""
        before = self._cpu_seconds()
        self.edit()
        time.sleep(0.02)
        return (self._cpu_seconds() - before) * 1000

    def wait_until_settled(self) -> None:
        """Wait until the server has read the scripts, which it does after its first diagnostics."""
        while True:
            # Read what it has sent, or it would block on a full pipe.
            self.edit()
            if self.share_of_a_core(2) < 0.25:
                return

    def megabytes(self) -> float:
        # By now the watcher has started too.
        time.sleep(2)
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1024

    def reaction_to(self, change: Callable[[], str]) -> float:
        """Time the reaction to a change on disk. `change` returns words that the server says once it has noticed."""
        start = time.perf_counter()
        words = change().encode()
        while words not in self._next_message():
            pass
        return (time.perf_counter() - start) * 1000

    def share_of_a_core(self, seconds: float) -> float:
        before = self._cpu_seconds()
        time.sleep(seconds)
        return (self._cpu_seconds() - before) / seconds

    def _cpu_seconds(self) -> float:
        # Linux has a clock for each process, whose number follows from its id.
        return time.clock_gettime((~self._process.pid << 3) | 2)

    def _send(self, method: str, params: dict[str, Any], **more: object) -> None:
        self._write({"method": method, "params": params, **more})

    def _write(self, message: dict[str, Any]) -> None:
        assert self._process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _wait_for_response(self) -> None:
        while "method" in json.loads(self._next_message()):
            pass

    def _wait_for_diagnostics(self) -> None:
        while True:
            message = json.loads(self._next_message())
            if message.get("method") == "workspace/inlayHint/refresh":
                self._write({"id": message["id"], "result": None})
            elif message.get("method") == "textDocument/publishDiagnostics" and message["params"]["uri"] == self._uri:
                return

    def _next_message(self) -> bytes:
        assert self._process.stdout
        length = int(self._process.stdout.readline().split(b":")[1])
        while self._process.stdout.readline().strip():
            pass
        return bytes(self._process.stdout.read(length))
