// How the server's health and verdict look in the status bar.

import type { Health } from "./health";
import { OLDEST_PYTHON } from "./host/search";
import { nextStep, type Step } from "./nextStep";
import type { Row, Status } from "./protocol";
import { commandUri, plainLabel, plainMarkdown } from "./text";

const MOST_REJECTED = 8;

export interface StatusBarState {
  readonly health: Health;
  readonly status: Status | undefined;
  /** A guess, for when there is no status. */
  readonly mentionsTorch: boolean;
  /** Given where the workspace has several. */
  readonly folderName?: string | undefined;
  readonly selectedBy?: string | undefined;
  readonly terminalNotes?: readonly string[] | undefined;
  /** Whether a Python extension gives new terminals another environment than the status describes. */
  readonly terminalsDiffer?: boolean | undefined;
  readonly trusted: boolean;
}

export interface Appearance {
  readonly icon: string;
  readonly text: string;
  /** Markdown. */
  readonly tooltip: string;
  /** The only commands that the tooltip's links may run. */
  readonly commands?: readonly string[];
  readonly background?: "warning" | "error";
}

const REPORT = { command: "showReport", title: "Show Report", icon: "checklist" };
const CHOOSE_PYTHON = { command: "chooseServerPython", title: "Choose a Python", icon: "settings", arguments: [] };
const USE_IN_TERMINALS = { command: "useInTerminals", title: "Use It in Terminals", icon: "terminal" };
const RESTART = { command: "restartServer", title: "Restart Server", icon: "debug-restart", arguments: [] };
const LOG = { command: "showLog", title: "Show Log", icon: "output", arguments: [] };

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
    const tooltip = withLinks(noPythonTooltip(health.rejected), [CHOOSE_PYTHON, RESTART, LOG]);
    return { icon: "error", text, ...tooltip, background: "error" };
  }
  if (health.kind === "stopped") {
    const tooltip = withLinks(paragraphs([`The server has stopped. ${health.reason}`]), [RESTART, LOG]);
    return { icon: "error", text: "torchready: server stopped", ...tooltip, background: "error" };
  }
  if (health.kind === "starting" || !status) {
    return { icon: "loading~spin", text: "torch: checking", tooltip: "Reading the project and asking the driver." };
  }
  const text = plainLabel(/torch/i.test(status.text) ? status.text : `torch: ${status.text}`);
  if (status.status === "ready" && (state.terminalsDiffer || status.notInTerminals) && !status.notebook) {
    const cure = state.terminalsDiffer ? [{ ...USE_IN_TERMINALS, arguments: [status.folder] }] : [];
    const tooltip = withLinks(report(status, state), [...cure, ...stepsFor(status)]);
    return { icon: "warning", text: `${text}, but not in terminals`, ...tooltip, background: "warning" };
  }
  const look = { icon: STATUS_ICONS[status.status], text, ...withLinks(report(status, state), stepsFor(status)) };
  return status.status === "problem" ? { ...look, background: "warning" } : look;
}

/** A check that failed has no rows, and so no report. */
function stepsFor(status: Status): Step[] {
  const next = nextStep(status);
  const details = status.rows.length > 0 ? { ...REPORT, arguments: [status.folder] } : LOG;
  return next && next.command !== details.command ? [next, details] : [details];
}

/** The links come last, where the pointer enters the tooltip. The first is the one to take. */
function withLinks(markdown: string, steps: readonly Step[]): Pick<Appearance, "tooltip" | "commands"> {
  const links = steps.map(({ command, title, icon, arguments: args }, index) => {
    const label = index === 0 ? `**${title}**` : title;
    return `[$(${icon}) ${label}](${commandUri(`torchready.${command}`, args)} "${title}")`;
  });
  const commands = steps.map((step) => `torchready.${step.command}`);
  return { tooltip: [markdown, "---", links.join("&emsp;&emsp;")].join("\n\n"), commands };
}

function paragraphs(texts: readonly string[]): string {
  return texts.map(plainMarkdown).join("\n\n");
}

function report(status: Status, { folderName, selectedBy, terminalNotes = [], trusted }: StatusBarState): string {
  const rows = status.rows.map(
    (row) =>
      `| $(${VERDICT_ICONS[row.verdict]}) | **${plainMarkdown(row.label)}**&emsp; | ${plainMarkdown(row.text)} |`,
  );
  const notes = [
    ...status.notes,
    ...(selectedBy ? [`The environment is selected by ${selectedBy}.`] : []),
    ...(status.notebook ? [] : terminalNotes),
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
    paragraphs(["Install one and restart the server, or choose one. The project can keep its own Python."]),
  ].join("\n\n");
}
