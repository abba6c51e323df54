"""An edit costs what it touches, and a burst of edits is checked once."""

import json
import subprocess
import sys

import pytest

from tests.support.sandbox import INDEX, write_machine
from torchready.model.text import Document
from torchready.session.following import WorkspaceScope, read_update
from torchready.session.machines import MachineSource, load_machine
from torchready.session.session import Session

FAULTY = "torch==2.5.1\n"
HEALTHY = f"--index-url {INDEX}/cu128\ntorch==2.8.0\n"
DIAGNOSTICS = "textDocument/publishDiagnostics"


class VerboseServer:
    """A server with requirements.txt open, to which several messages can be sent in one write."""

    def __init__(self, sandbox, process):
        self.process = process
        self.uri = (sandbox.folder / "requirements.txt").as_uri()
        options = {"machine": str(write_machine(sandbox.root / "machine.toml", sandbox.machine))}
        start = {"capabilities": {}, "rootUri": sandbox.folder.as_uri(), "initializationOptions": options}
        self.send({"id": 0, "method": "initialize", "params": start}, {"method": "initialized", "params": {}})
        document = {"uri": self.uri, "languageId": "plaintext", "version": 0, "text": sandbox.text()}
        self.send({"method": "textDocument/didOpen", "params": {"textDocument": document}})
        self.read_until(lambda message: message.get("method") == "torchready/status")

    def send(self, *messages):
        bodies = [json.dumps({"jsonrpc": "2.0", **message}).encode() for message in messages]
        self.process.stdin.write(b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies))
        self.process.stdin.flush()

    def edit(self, version, text):
        params = {"textDocument": {"uri": self.uri, "version": version}, "contentChanges": [{"text": text}]}
        return {"method": "textDocument/didChange", "params": params}

    def read_until(self, is_last):
        messages = []
        while not messages or not is_last(messages[-1]):
            length = int(self.process.stdout.readline().partition(b":")[2])
            while self.process.stdout.readline().strip():
                pass
            messages.append(json.loads(self.process.stdout.read(length)))
        return messages


@pytest.fixture
def server(sandbox):
    sandbox.given(FAULTY)
    command = [sys.executable, "-m", "torchready", "server", "--verbose"]
    with (
        open(sandbox.root / "log", "wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield VerboseServer(sandbox, process)
        finally:
            process.kill()


@pytest.mark.slow
def test_a_burst_is_checked_once_for_its_last_text(sandbox, server):
    edits = [server.edit(version, f"torch==2.6.0\npackage{version}\n") for version in range(1, 20)]
    server.send(*edits, server.edit(20, HEALTHY))
    messages = server.read_until(lambda message: message.get("params", {}).get("version") == 20)

    published = [message["params"] for message in messages if message.get("method") == DIAGNOSTICS]
    assert [params["version"] for params in published] == [20]
    assert "cpu-only-build" not in [diagnostic["code"] for diagnostic in published[0]["diagnostics"]]
    log = (sandbox.root / "log").read_text("utf-8")
    assert log.count("torch 2.8.0") == 1
    assert "torch 2.6.0" not in log


def test_a_request_sees_the_edit_before_it(server):
    place = {"textDocument": {"uri": server.uri}, "position": {"line": 1, "character": 2}}
    server.send(server.edit(1, HEALTHY), {"id": 1, "method": "textDocument/hover", "params": place})
    *before, answer = server.read_until(lambda message: message.get("id") == 1)

    assert "2.8.0" in answer["result"]["contents"]["value"]
    assert [message["params"]["version"] for message in before if message["method"] == DIAGNOSTICS] == [1]
    assert [message["params"]["status"] for message in before if message["method"] != DIAGNOSTICS] == ["not-installed"]


def calls_for_a_keystroke(sandbox, neighbours):
    """Count the calls of Python and built-in functions from an edit to the file's findings."""
    sandbox.given({f"p{number}/requirements.txt": neighbour for number, neighbour in enumerate(neighbours)})
    folder = sandbox.folder.as_posix()
    source = MachineSource({}, [str(write_machine(sandbox.root / "machine.toml", sandbox.machine))])
    scope = WorkspaceScope(folder, [folder], sandbox.environment and str(sandbox.environment))
    update = read_update(scope, source, load_machine(source), {"files", "environment"})
    session, path = Session(folder, source, update.context, update.workspace), f"{folder}/p1/requirements.txt"
    session.all_findings()

    calls = []
    for text in (f"{FAULTY}first\n", f"{FAULTY}second\n"):
        calls.clear()
        sys.setprofile(lambda *_: calls.append(None))
        try:
            session.set_buffer(path, Document(path, text))
            findings = session.findings_in(path)
        finally:
            sys.setprofile(None)
        assert "cpu-only-build" in [finding.rule for finding in findings]
    return len(calls)


@pytest.mark.slow
@pytest.mark.parametrize("installed", [None, {"torch": "2.4.1+cu124"}], ids=["no-venv", "venv"])
@pytest.mark.parametrize("neighbour", [HEALTHY, FAULTY], ids=["healthy", "faulty"])
def test_a_keystroke_does_no_work_for_each_neighbour(sandbox, neighbour, installed):
    sandbox.given({}, installed=installed)
    among_few = calls_for_a_keystroke(sandbox, [neighbour] * 3)
    among_many = calls_for_a_keystroke(sandbox, [neighbour] * 100)
    assert among_many < among_few + 97
