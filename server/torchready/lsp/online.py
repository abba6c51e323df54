"""`check --online` as a command of the server, and the code action that offers it. It never runs by itself."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import date
from uuid import uuid4

from lsprotocol import types
from pygls.capabilities import get_capability

from torchready.checker.unjudged import unjudged_packages, unknown_lines
from torchready.lsp.background import in_background
from torchready.lsp.folder import Folder
from torchready.lsp.state import Server
from torchready.model.errors import UserError
from torchready.model.text import LineMap
from torchready.session.session import Session

ASK_INDEX = "torchready.askIndex"
_ASKING = "Asking the package index"


def online_action(server: Server, session: Session, path: str, asked: types.Range) -> types.CodeAction | None:
    """Offer the command on a line whose package could change the verdict, for all that the data knows."""
    if not server.options.may_go_online:
        return None
    lines = LineMap(session.document(path).text)
    for report in session.reports_using(path):
        for result in report.results_of(report.project.routes_using(path)):
            unjudged = unjudged_packages(result.install, report.context)
            names = {entry.package for entry in unjudged if entry.reason == "unknown-package"}
            for line in unknown_lines(result.install):
                if line.name not in names or line.span.path != path:
                    continue
                if asked.start.line <= lines.position(line.span.start)[0] <= asked.end.line:
                    title = server.options.worded(f"Check online what {line.name} requires of torch")
                    command = types.Command(title, ASK_INDEX, arguments=[server.publisher.uri(path)])
                    return types.CodeAction(title, types.CodeActionKind.QuickFix, command=command)
    return None


async def ask_index(server: Server, *uris: object) -> None:
    """Ask about the packages of the folders that hold the URIs, or of all folders, and check everything again."""
    if not server.options.may_go_online:
        server.complain("the package index is asked only in a trusted workspace")
        return
    if server.is_asking_index:
        _tell(server, "The package index is being asked already.")
        return
    server.is_asking_index = True
    try:
        await _ask_for(server, _folders_of(server, uris))
    except UserError as error:
        server.complain(server.options.worded(str(error)))
    finally:
        server.is_asking_index = False


def _folders_of(server: Server, uris: tuple[object, ...]) -> list[Folder]:
    if not uris:
        return list(server.folders.values())
    paths = [server.path_of(uri) if isinstance(uri, str) else None for uri in uris]
    folders = [(server.folders.get(path) or server.owner(path)) if path else None for path in paths]
    if None in folders:
        raise UserError(f"{ASK_INDEX} takes the URI of a workspace folder or of a file in one")
    return list(dict.fromkeys(filter(None, folders)))


async def _ask_for(server: Server, folders: list[Folder]) -> None:
    from torchready.actions.online import ask_indexes, questions_of

    for folder in folders:
        await folder.loaded.wait()
    sessions = [folder.session for folder in folders if folder.session]
    if not sessions:
        raise UserError("no project is open, so there is nothing to ask the package index about")
    questions = [question for session in sessions for question in questions_of(session)]
    async with _progress(server) as report:
        answers = await in_background(ask_indexes, questions, sessions[0].environ, date.today().isoformat(), report)
        if questions:
            # The answers are part of the matrix, which every folder reads together with the machine.
            await asyncio.gather(*(folder.reload_and_wait({"machine"}) for folder in server.folders.values()))
    _tell(server, answers.summary, types.MessageType.Warning if answers.failures else types.MessageType.Info)


@asynccontextmanager
async def _progress(server: Server) -> AsyncIterator[Callable[[str], None]]:
    """Show progress if the client can, and yield a function by which any thread reports a step."""
    if not get_capability(server.client_capabilities, "window.work_done_progress"):
        _tell(server, f"{_ASKING}.")
        yield lambda _step: None
        return
    token, progress, loop = str(uuid4()), server.work_done_progress, asyncio.get_running_loop()

    def report(step: str) -> None:
        message = types.WorkDoneProgressReport(message=server.options.worded(step.strip()))
        loop.call_soon_threadsafe(progress.report, token, message)

    await progress.create_async(token)
    progress.begin(token, types.WorkDoneProgressBegin(_ASKING))
    try:
        yield report
    finally:
        progress.end(token, types.WorkDoneProgressEnd())
        del progress.tokens[token]


def _tell(server: Server, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
    server.window_show_message(types.ShowMessageParams(kind, f"torchready: {server.options.worded(text)}"))
