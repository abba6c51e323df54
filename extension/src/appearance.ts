// How the server's health and verdict look in the status bar.

import type { Health } from "./health";
import { OLDEST_PYTHON } from "./host/search";
import type { Row, Status } from "./protocol";
import { plainLabel, plainMarkdown } from "./text";

const MOST_REJECTED = 8;

export interface StatusBarState {
  readonly health: Health;
  readonly status: Status | undefined;
  /** A guess, for when there is no status. */
  readonly mentionsTorch: boolean;
  /** Given where the workspace has several. */
  readonly folderName?: string | undefined;
  readonly selectedBy?: string | undefined;
  readonly trusted: boolean;
}

export interface Appearance {
  readonly icon: string;
  readonly text: string;
  /** Markdown. */
  readonly tooltip: string;
  readonly background?: "warning" | "error";
}

const STATUS_ICONS: Record<Status["status"], string> = {
  ready: "check",
  cpu: "chip",
  "not-installed": "cloud-download",
  problem: "warning",
  unknown: "question",
  "no-torch": "dash",
};

const VERDICT_ICONS: Record<Row["verdict"], string> = {
  ok: "check",
  problem: "warning",
  note: "info",
  unknown: "question",
  "-": "dash",
};

/** Undefined hides the item. */
export function appearance(state: StatusBarState): Appearance | undefined {
  const { health, status } = state;
  if (health.kind === "idle" || (status ? status.status === "no-torch" : !state.mentionsTorch)) {
    return undefined;
  }
  if (health.kind === "no-python") {
    const text = `torchready needs Python ${OLDEST_PYTHON}+`;
    return { icon: "error", text, tooltip: noPythonTooltip(health.rejected), background: "error" };
  }
  if (health.kind === "stopped") {
    const tooltip = paragraphs([`The server has stopped. ${health.reason}`, "Click to restart it or to see the log."]);
    return { icon: "error", text: "torchready: server stopped", tooltip, background: "error" };
  }
  if (health.kind === "starting" || !status) {
    return { icon: "loading~spin", text: "torch: checking", tooltip: "Reading the project and asking the driver." };
  }
  const text = plainLabel(/torch/i.test(status.text) ? status.text : `torch: ${status.text}`);
  const look = { icon: STATUS_ICONS[status.status], text, tooltip: report(status, state) };
  return status.status === "problem" ? { ...look, background: "warning" } : look;
}

function paragraphs(texts: readonly string[]): string {
  return texts.map(plainMarkdown).join("\n\n");
}

function report(status: Status, { folderName, selectedBy, trusted }: StatusBarState): string {
  const rows = status.rows.map(
    (row) =>
      `| $(${VERDICT_ICONS[row.verdict]}) | **${plainMarkdown(row.label)}**&emsp; | ${plainMarkdown(row.text)} |`,
  );
  const notes = [
    ...status.notes,
    ...(selectedBy ? [`The environment is selected by ${selectedBy}.`] : []),
    ...(trusted ? [] : ["Installing and verifying are off until this workspace is trusted."]),
  ];
  const title = folderName ? [`**${plainMarkdown(folderName)}**`] : [];
  return [...title, ["| | | |", "|:-|:-|:-|", ...rows].join("\n"), paragraphs(notes)].join("\n\n");
}

function noPythonTooltip(rejected: readonly string[]): string {
  const more = rejected.length > MOST_REJECTED ? [`${rejected.length - MOST_REJECTED} more are in the log.`] : [];
  return [
    paragraphs([
      `torchready runs on Python ${OLDEST_PYTHON} or newer, and found none on PATH or among those of uv, pyenv and conda.`,
    ]),
    [...rejected.slice(0, MOST_REJECTED), ...more].map((sentence) => `- ${plainMarkdown(sentence)}`).join("\n"),
    paragraphs(["Install one and restart the server, or click to choose one. The project can keep its own Python."]),
  ].join("\n\n");
}
