"""The extension's rendered tabs."""

from playwright.sync_api import FrameLocator, Locator, expect

from tests.editor.vscode.window import Window

_MOST_STOPS = 40


def page_of(window: Window, title: str) -> FrameLocator:
    """The page in the tab "torchready TITLE", of which only one may be in view."""
    expect(window.page.locator(".tab.active").filter(has_text=f"torchready {title}")).to_be_visible()
    outer = window.page.frame_locator('iframe.webview[src*="extensionId=torchready"]:visible')
    return outer.frame_locator("#active-frame")


def press_by_keyboard(window: Window, target: Locator) -> None:
    """Tabs to a button or a link of the focused page, as someone without a mouse does."""
    expect(target).to_be_visible()
    for _ in range(_MOST_STOPS):
        if target.evaluate("element => element.matches(':focus-visible')"):
            break
        window.page.keyboard.press("Tab")
    expect(target).to_be_focused()
    expect(target).not_to_have_css("outline-style", "none")
    window.page.keyboard.press("Enter")


def runs_off_the_screen(page: FrameLocator) -> bool:
    return page.locator("html").evaluate("root => root.scrollWidth > root.clientWidth")
