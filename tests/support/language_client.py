"""A real server process with a client that keeps what it is told, so that a test can wait for a state."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pytest_lsp import ClientServerConfig, client_capabilities

from tests.support.sandbox import write_machine

PATIENCE = 60


class Editor:
    def __init__(self, client, folder: Path) -> None:
        self.client = client
        self.folder = folder
        self.statuses = []
        self._version = 0
        client.feature("torchready/status")(lambda params: self.statuses.append(params))

    def uri(self, name="requirements.txt") -> str:
        """Spell it as the server spells a closed file's. On Windows `Path.as_uri` differs in the drive's case."""
        return from_fs_path(str(self.folder / name))

    def open(self, text, name="requirements.txt"):
        item = types.TextDocumentItem(self.uri(name), "plaintext", 0, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, text, name="requirements.txt"):
        self._version += 1
        document = types.VersionedTextDocumentIdentifier(self._version, self.uri(name))
        changes = [types.TextDocumentContentChangeWholeDocument(text)]
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, changes))

    def close(self, name="requirements.txt"):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.document(name)))

    def document(self, name="requirements.txt"):
        return types.TextDocumentIdentifier(name if "://" in name else self.uri(name))

    async def until(self, condition):
        for _ in range(PATIENCE * 50):
            if condition():
                return
            await asyncio.sleep(0.02)
        raise AssertionError(f"gave up waiting; {self.statuses[-1:]} {self.client.diagnostics}")

    async def sees(self, *rules, name="requirements.txt"):
        """Waits until the file's diagnostics are those of just these rules."""
        uri = self.document(name).uri

        def shown():
            diagnostics = self.client.diagnostics.get(uri, ())
            return [diagnostic for diagnostic in diagnostics if diagnostic.code != "matrix-outdated"]

        await self.until(
            lambda: (
                uri in self.client.diagnostics and sorted(diagnostic.code for diagnostic in shown()) == sorted(rules)
            )
        )
        return shown()

    async def status(self, wanted, folder=None):
        path = to_fs_path((folder or self.folder).as_uri())

        def last():
            statuses = [status for status in self.statuses if to_fs_path(status.folder) == path]
            return statuses[-1] if statuses else None

        await self.until(lambda: last() and last().status == wanted)
        return last()

    async def actions(self, place: types.Range, name="requirements.txt"):
        params = types.CodeActionParams(self.document(name), place, types.CodeActionContext([]))
        return await self.client.text_document_code_action_async(params)

    async def completions(self, place: types.Position, name="requirements.txt", trigger=None):
        """`trigger` is the character that opened the list, where the user did not ask for it."""
        context = types.CompletionContext(types.CompletionTriggerKind.TriggerCharacter, trigger) if trigger else None
        params = types.CompletionParams(self.document(name), place, context)
        completions = await self.client.text_document_completion_async(params)
        assert completions.is_incomplete or not completions.items, (
            "a client would filter a complete list by loose matching"
        )
        return completions.items


def edits_of(action: types.CodeAction, uri: str):
    if action.edit.changes:
        return action.edit.changes[uri]
    return next(change.edits for change in action.edit.document_changes if change.text_document.uri == uri)


def applied(text: str, edits) -> str:
    """For text whose characters each count as one."""
    starts = [0, *(place + 1 for place, character in enumerate(text) if character == "\n")]
    for edit in sorted(edits, key=lambda edit: (edit.range.start.line, edit.range.start.character), reverse=True):
        start, end = (starts[position.line] + position.character for position in (edit.range.start, edit.range.end))
        text = text[:start] + edit.new_text + text[end:]
    return text


@asynccontextmanager
async def editor(sandbox, *, detect=None, folders=None, encoding=None, command=None, **options):
    """`detect` holds the variables of a stand-in driver, in place of the sandbox's machine file."""
    command = command or [sys.executable, "-m", "torchready", "server"]
    client = await ClientServerConfig(command, server_env={**os.environ, **(detect or {})}).start()
    session = Editor(client, sandbox.folder)
    if detect is None:
        options.setdefault("machine", str(write_machine(sandbox.root / "machine.toml", sandbox.machine)))
    capabilities = client_capabilities("visual-studio-code")
    capabilities.general.position_encodings = [encoding or "utf-16"]
    places = [sandbox.folder] if folders is None else folders
    workspace = [types.WorkspaceFolder(place.as_uri(), place.name) for place in places]
    try:
        params = types.InitializeParams(capabilities, initialization_options=options, workspace_folders=workspace)
        await client.initialize_session(params)
        yield session
        await client.shutdown_session()
    finally:
        if client._server.returncode is None:
            client._server.kill()
        await client.stop()
