// What several pages have in common.

import { nextStep } from "../nextStep";
import type { Row } from "../protocol";
import type { AdvisedAction, ChainRow } from "./documents";
import { button, type Content, element, type PageElement } from "./nodes";

export type Tone = "good" | "error" | "warning" | "info" | "unknown" | "none";

const SIGNS: Record<Tone, string> = { good: "✓", error: "✕", warning: "!", info: "i", unknown: "?", none: "–" };

const VERDICTS: Record<Row["verdict"], { tone: Tone; word: string; isShown: boolean }> = {
  ok: { tone: "good", word: "OK", isShown: false },
  problem: { tone: "error", word: "Needs a change", isShown: true },
  note: { tone: "info", word: "Note", isShown: false },
  unknown: { tone: "unknown", word: "Not known", isShown: false },
  "-": { tone: "none", word: "Not in use", isShown: false },
};

/** Each tone has a shape as well as a colour. The words beside it speak to a screen reader. */
export function sign(tone: Tone): PageElement {
  return element("span", { class: `sign ${tone}`, "aria-hidden": "true" }, SIGNS[tone]);
}

/** A message, in which a command stands between backticks. */
export function prose(message: string): Content {
  return message.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
}

export function paragraph(message: string, look?: "muted" | "notice"): PageElement {
  return element("p", look ? { class: look } : {}, prose(message));
}

export function header(tone: Tone, title: string, ...content: Content[]): PageElement {
  const heading = element("h1", { id: "title", tabindex: "-1" }, sign(tone), element("span", {}, title));
  return element("header", {}, heading, content);
}

/** Its heading takes the focus when the button that had it goes away. */
export function section(id: string, title: string, ...content: Content[]): PageElement {
  return element("section", { "aria-labelledby": id }, element("h2", { id, tabindex: "-1" }, title), content);
}

export function buttons(...content: Content[]): PageElement {
  return element("div", { class: "buttons" }, content);
}

export function commandButton(
  look: "primary" | "secondary",
  title: string,
  command: string,
  folder?: string,
): PageElement {
  return button(`${look}:${command}`, look, title, { kind: "command", command, arguments: [folder] });
}

export function advisedButton(action: AdvisedAction, folder: string | undefined): PageElement | undefined {
  const step = action && nextStep({ next: { action }, folder: folder ?? "" });
  return step ? commandButton("primary", step.title, step.command, folder) : undefined;
}

export function nextStepBox(step: string, ...content: Content[]): PageElement {
  const box = section("next", "Next step", paragraph(step), content);
  return { ...box, attributes: { ...box.attributes, class: "next" } };
}

export function commandLines(id: string, lines: readonly string[]): PageElement {
  const text = lines.join("\n");
  const copy = button(`copy:${id}`, "secondary", "Copy", { kind: "copy", text });
  return element("div", { class: "commands" }, element("pre", {}, text), copy);
}

export function chain(rows: readonly ChainRow[]): PageElement {
  return element("ol", { class: "chain" }, rows.map(chainLink));
}

function chainLink(row: ChainRow, index: number): PageElement {
  const { tone, word, isShown } = VERDICTS[row.verdict];
  const verdict = element("span", { class: isShown ? "badge" : "spoken" }, word);
  const text = element(
    "div",
    { class: "seen" },
    verdict,
    " ",
    prose(row.advice ? `${row.text}. ${row.advice}` : row.text),
    row.command && commandLines(`row-${index}`, [row.command]),
  );
  return element("li", { class: tone }, sign(tone), element("strong", {}, row.label), text);
}
