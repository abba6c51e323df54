"""A terminal of the user's own, in which they run their script."""

import re

from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.window import Window

PROMPT = "PS1='shell $$> '\n"
"""A line of ~/.bashrc that tells terminals apart."""


class Shells:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._seen: set[str] = set()

    def open(self) -> None:
        self._window.command("Terminal: Create New Terminal")
        self.await_new()

    def await_new(self) -> None:
        def unseen() -> set[str]:
            texts = self._window.terminal.all_inner_texts()
            return set(re.findall(r"shell\s(\d+)>", "".join(texts))) - self._seen

        self._seen |= until(unseen, "a new shell's prompt")

    def run(self, command: str, output: str) -> None:
        self._window.terminal.click(force=True)
        self._window.page.keyboard.type(f"{command}\n")
        expect(self._window.terminal).to_contain_text(output)
