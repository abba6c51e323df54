"""What a user does and sees in a VS Code window."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from playwright.sync_api import Locator, Page, expect
from playwright.sync_api import TimeoutError as PlaywrightTimeout

from tests.editor.vscode.code_server import CodeServer, until

_GLANCE_MILLISECONDS = 6000


class Window:
    def __init__(self, page: Page, server: CodeServer) -> None:
        self.page = page
        self.server = server
        self.status = page.locator('[id="torchready.torchready.status"]')
        self.progress = page.locator('[id="torchready.torchready.progress"]')
        self.editor = page.locator(".editor-instance .view-lines, .code-cell-row .view-lines").last
        self.squiggles = page.locator(".squiggly-warning, .squiggly-error")
        self.terminal = page.locator(".terminal-wrapper.active .xterm-rows").first
        self.notifications = page.locator(".notifications-toasts .notification-list-item-message")
        self.choices = page.locator(".quick-input-list .monaco-list-row")

    def choose(self, label: str) -> None:
        self.choices.filter(has_text=label).first.click()

    def command(self, title: str) -> None:
        def open_palette() -> bool:
            # It closes again if a webview is still taking the focus.
            self.page.keyboard.press("F1")
            with suppress(PlaywrightTimeout):
                self.page.locator(".quick-input-box input").fill(">", timeout=_GLANCE_MILLISECONDS)
                return True
            return False

        until(open_palette, "the command palette")
        self._filter_and_accept(f">{title}", title)

    def _filter_and_accept(self, typed: str, label: str) -> None:
        """By keyboard, because the list reuses its rows, and a click can land on one that has just changed."""
        self.page.locator(".quick-input-box input").fill(typed)
        expect(self.page.locator(".quick-input-list .monaco-list-row.focused")).to_contain_text(label)
        self.page.keyboard.press("Enter")

    def answer(self, prompt: str, text: str) -> None:
        expect(self.page.locator(".quick-input-message")).to_contain_text(prompt)
        self.page.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")
        expect(self.page.locator(".quick-input-widget")).to_be_hidden()

    def open(self, name: str) -> None:
        self.page.locator(f'.explorer-folders-view .monaco-list-row[aria-label^="{name}"]').first.dblclick()
        # A resting pointer opens a tooltip over the next row.
        self.page.mouse.move(0, 0)
        expect(self.page.locator(".editor-group-container.active .tab.active")).to_contain_text(name)
        expect(self.editor).to_be_visible()

    def type_at_end(self, text: str) -> None:
        self.editor.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(text)

    def save(self, path: Path) -> str:
        """The file's text, once it is on disk."""
        expect(self.page.locator(".tab.active.dirty")).to_be_visible()
        self.page.keyboard.press("Control+s")
        expect(self.page.locator(".tab.active.dirty")).to_have_count(0)
        return path.read_bytes().decode()

    def point_at_squiggle(self) -> tuple[float, float]:
        """The squiggle lies under the text, so it takes no clicks itself."""
        box = self.page.wait_for_function(
            """() => {
                const box = document.querySelector(".squiggly-warning, .squiggly-error")?.getBoundingClientRect();
                return box?.width && [box.x + 12, box.y + box.height / 2];
            }"""
        ).json_value()
        return box[0], box[1]

    def expect_problem(self, text: str) -> None:
        """In the hover of the first warning or error."""

        def hover() -> None:
            self.page.mouse.click(*self.point_at_squiggle())
            self.command("Show or Focus Hover")

        self._open_until(hover, self.page.locator(".monaco-hover:visible .marker").filter(has_text=text))

    def offer_fix(self, title: str | re.Pattern[str]) -> Locator:
        """Opens the quick-fixes of the first warning or error, and returns them."""

        def ask() -> None:
            self.page.mouse.click(*self.point_at_squiggle())
            self.page.keyboard.press("Control+.")

        fixes = self.page.locator(".action-widget .monaco-list-row.action")
        self._open_until(ask, fixes.filter(has_text=title))
        return fixes

    def apply_fix(self, title: str | re.Pattern[str]) -> None:
        """By keyboard, because an overlay takes the first click."""
        fixes = self.offer_fix(title)
        focused = self.page.locator(".action-widget .monaco-list-row.focused")
        for _ in range(fixes.count()):
            if focused.filter(has_text=title).count():
                break
            self.page.keyboard.press("ArrowDown")
        expect(focused).to_contain_text(title)
        self.page.keyboard.press("Enter")

    def expect_tooltip(self, text: str) -> Locator:
        def hover() -> None:
            self.page.mouse.move(0, 0)
            self.status.hover()

        tooltip = self.page.locator(".workbench-hover")
        self._open_until(hover, tooltip.filter(has_text=text))
        return tooltip

    def _open_until(self, open_it: Callable[[], None], wanted: Locator) -> None:
        """Hovers and menus show one moment's state, and close when it changes. A user would open them again."""

        def attempt() -> bool:
            # A task's terminal would take the key as an answer.
            if not self.page.locator(".xterm.focus").count():
                self.page.keyboard.press("Escape")
            open_it()
            with suppress(PlaywrightTimeout):
                wanted.first.wait_for(timeout=_GLANCE_MILLISECONDS)
                return True
            return False

        until(attempt, str(wanted))

    def act(self, label: str) -> None:
        self._open_until(self.status.click, self.choices.filter(has_text=label))
        self.page.mouse.move(0, 0)
        self._filter_and_accept(label, label)

    def context_menu(self, target: Locator, label: str) -> None:
        item = self.page.get_by_role("menuitem", name=label)
        target.click(button="right", force=True)
        # A menu ignores clicks for a moment after it opens.
        item.hover()
        self.page.keyboard.press("Enter")

    def wait_for_tasks(self) -> None:
        expect(self.page.locator('[id="status.runningTasks"]')).to_be_hidden()

    def clipboard(self) -> str:
        return self.page.evaluate("navigator.clipboard.readText()")

    def frame(self, height: int) -> None:
        """Leaves out what a screenshot need not show."""
        self.page.keyboard.press("Control+b")
        self.page.set_viewport_size({"width": 820, "height": height})
        expect(self.page.locator(".part.sidebar")).to_be_hidden()

    def screenshot(self, name: str) -> None:
        """Saved only where TORCHREADY_TEST_SCREENSHOTS names a folder."""
        if folder := os.environ.get("TORCHREADY_TEST_SCREENSHOTS"):
            expect(self.page.locator(".monaco-workbench")).not_to_contain_text(str(self.server.profile.parent.parent))
            self.page.screenshot(path=Path(folder, f"{name}.png"))
