// The commands that the server may name as the next step. No other becomes a link or a button.

import type { NextAction, Status } from "./protocol";

export interface Step {
  /** A key of the extension's commands, without "torchready.". */
  readonly command: string;
  readonly title: string;
  readonly icon: string;
  readonly arguments: readonly unknown[];
}

const STEPS = new Map<NextAction["action"], Omit<Step, "arguments">>([
  ["install", { command: "fixInstall", title: "Fix Torch Install", icon: "tools" }],
  ["verify", { command: "verifyGpu", title: "Verify GPU", icon: "beaker" }],
  ["build-steps", { command: "showBuildSteps", title: "Show Build Steps", icon: "list-ordered" }],
  ["update-matrix", { command: "updateMatrix", title: "Update Build Data", icon: "cloud-download" }],
  ["check-online", { command: "checkOnline", title: "Check Online", icon: "globe" }],
  ["report", { command: "showReport", title: "Show Report", icon: "checklist" }],
  ["show-line", { command: "goToProblem", title: "Go to the Problem", icon: "go-to-file" }],
]);

export function nextStep({ next, folder }: Pick<Status, "next" | "folder">): Step | undefined {
  const step = next && STEPS.get(next.action);
  return step ? { ...step, arguments: [next.action === "show-line" ? next : folder] } : undefined;
}
