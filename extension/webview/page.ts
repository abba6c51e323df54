// Runs in the webview. It draws the tree that the extension sends, and reports which button was pressed.

import type { PageNode, PageUpdate } from "../src/views/nodes";

/** VS Code keeps this while the tab is hidden, and over a reload. */
interface Position {
  readonly scroll: number;
  /** The id of the focused element, then those of the headings above it, nearest first. */
  readonly focus: readonly string[];
}

declare function acquireVsCodeApi(): {
  postMessage(message: "loaded" | { pressed: string }): void;
  getState(): Position | undefined;
  setState(state: Position): void;
};

const host = acquireVsCodeApi();
const main = document.querySelector("main") as HTMLElement;
const spoken = document.querySelector("[role=status]") as HTMLElement;
let position: Position = host.getState() ?? { scroll: 0, focus: [] };
/** The JSON of each block that is drawn. */
let drawn: string[] = [];

function draw(node: PageNode): Node {
  if (typeof node === "string") {
    return document.createTextNode(node);
  }
  const made = document.createElement(node.tag);
  for (const [name, value] of Object.entries(node.attributes)) {
    made.setAttribute(name, value ?? "");
  }
  made.append(...node.children.map(draw));
  return made;
}

/** A block that is the same stays in place, with its selection. */
function update({ blocks, focus }: PageUpdate): void {
  const wasShort = !canScrollTo(position.scroll);
  const next = blocks.map((block) => JSON.stringify(block));
  for (const [index, block] of blocks.entries()) {
    const old = main.children[index];
    if (!old) {
      main.append(draw(block));
    } else if (next[index] !== drawn[index]) {
      old.replaceWith(draw(block));
    }
  }
  for (const spare of [...main.children].slice(blocks.length)) {
    spare.remove();
  }
  drawn = next;
  const title = main.querySelector("h1 > :last-child")?.textContent ?? "";
  if (spoken.textContent !== title) {
    spoken.textContent = title;
  }
  if (wasShort) {
    window.scrollTo(0, position.scroll);
  }
  if (focus && document.hasFocus()) {
    document.getElementById(focus)?.focus();
  }
  restoreFocus();
}

function canScrollTo(offset: number): boolean {
  return document.documentElement.scrollHeight - window.innerHeight >= Math.floor(offset);
}

/** It never takes the focus from an editor. */
function restoreFocus(): void {
  if (document.hasFocus() && document.activeElement === document.body) {
    const remaining = position.focus.map((id) => document.getElementById(id)).find(Boolean);
    // A heading that stands in for a button is scrolled to, as it shows what came of the press.
    remaining?.focus({ preventScroll: remaining.id === position.focus[0] });
  }
}

function remember(change: Partial<Position>): void {
  position = { ...position, ...change };
  host.setState(position);
}

function idsAround(element: Element): string[] {
  const labelled = [element.closest("article"), element.closest("section")];
  return [element.id, ...labelled.flatMap((one) => one?.getAttribute("aria-labelledby") ?? []), "title"];
}

window.addEventListener("message", (event: MessageEvent<PageUpdate>) => {
  if (event.origin === window.origin) {
    update(event.data);
  }
});
window.addEventListener("focus", restoreFocus);
window.addEventListener("scroll", () => {
  // A page that has become too short, as while it loads, scrolls by itself.
  const isForced = !canScrollTo(position.scroll) && !canScrollTo(window.scrollY + 1);
  if (!isForced) {
    remember({ scroll: window.scrollY });
  }
});
main.addEventListener("focusin", (event) => remember({ focus: idsAround(event.target as Element) }));
main.addEventListener("click", (event) => {
  const button = (event.target as Element).closest("button");
  if (button) {
    host.postMessage({ pressed: button.id });
  }
});
host.postMessage("loaded");
