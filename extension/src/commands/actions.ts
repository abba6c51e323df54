// The list that a click on the status bar opens.

import * as vscode from "vscode";
import { focusedFolder } from "../focus";
import type { Health } from "../health";
import { nextStep } from "../nextStep";
import type { Status } from "../protocol";
import { plainLabel } from "../text";
import type { Services } from "./services";

const ACTIONS = {
  fixInstall: ["$(tools) Fix Torch Install", "show a plan, then install a torch that fits"],
  verifyGpu: ["$(beaker) Verify GPU", "run a real test in the project's Python"],
  showReport: ["$(checklist) Show Report", "GPU, driver, Python and torch"],
  selectEnvironment: ["$(folder-library) Select Environment", "choose the Python that the project runs on"],
  checkAgain: ["$(refresh) Check Again", "ask the driver and read the files again"],
  checkOnline: ["$(globe) Check Online", "ask the package index what the other packages need"],
  copyMachineFile: ["$(copy) Copy Machine File", "for CI, a colleague or a bug report"],
  updateMatrix: ["$(cloud-download) Update Build Data", "learn of torch's newest releases"],
  openWalkthrough: ["$(mortar-board) Get Started", "a short tour"],
  chooseServerPython: ["$(settings) Choose Python for the Server", ""],
  restartServer: ["$(debug-restart) Restart Server", ""],
  showLog: ["$(output) Show Log", ""],
} as const;

type Action = keyof typeof ACTIONS;

const GROUPS: Record<string, Action[]> = {
  "this project": ["showReport", "fixInstall", "verifyGpu", "selectEnvironment", "checkAgain", "checkOnline"],
  "torchready itself": ["openWalkthrough", "copyMachineFile", "updateMatrix", "restartServer", "showLog"],
};

const WHEN_DOWN: Partial<Record<Health["kind"], Action[]>> = {
  "no-python": ["chooseServerPython", "restartServer", "showLog"],
  stopped: ["restartServer", "showLog", "chooseServerPython"],
};

interface Item extends vscode.QuickPickItem {
  readonly command?: string;
  readonly arguments?: readonly unknown[];
}

export async function showActions({ server }: Services): Promise<void> {
  const folder = focusedFolder(server);
  const status = folder && server.health.kind === "running" ? server.statuses.get(folder.fsPath) : undefined;
  const items = WHEN_DOWN[server.health.kind]?.map(itemFor) ?? usualItems(status);
  const chosen = await vscode.window.showQuickPick(items, { placeHolder: plainLabel(status?.text ?? "torchready") });
  if (chosen) {
    await vscode.commands.executeCommand(`torchready.${chosen.command}`, ...(chosen.arguments ?? [folder?.toString()]));
  }
}

/** The next step comes first, so that a click and Enter take it. */
function usualItems(status: Status | undefined): Item[] {
  const step = status && nextStep(status);
  const others = Object.entries(GROUPS).flatMap(([name, actions]) => [
    heading(name),
    ...actions.filter((action) => action !== step?.command).map(itemFor),
  ]);
  if (!step) {
    return others;
  }
  const description = ACTIONS[step.command as Action]?.[1] ?? "";
  const first = {
    label: `$(${step.icon}) ${step.title}`,
    description,
    command: step.command,
    arguments: step.arguments,
  };
  return [heading("next step"), first, ...others];
}

function itemFor(command: Action): Item {
  const [label, description] = ACTIONS[command];
  return { label, description, command };
}

function heading(label: string): Item {
  return { label, kind: vscode.QuickPickItemKind.Separator };
}
