// The list that a click on the status bar opens.

import * as vscode from "vscode";
import { focusedFolder } from "../focus";
import { plainLabel } from "../text";
import type { Services } from "./services";

const ACTIONS = {
  fixInstall: ["$(tools) Fix Torch Install", "show a plan, then install a torch that fits"],
  verifyGpu: ["$(beaker) Verify GPU", "run a real test in the project's Python"],
  showReport: ["$(checklist) Show Report", "GPU, driver, Python and torch"],
  selectEnvironment: ["$(folder-library) Select Environment", ""],
  checkAgain: ["$(refresh) Check Again", "ask the driver and read the files again"],
  checkOnline: ["$(globe) Check Online", "ask the package index what the other packages need"],
  copyMachineFile: ["$(copy) Copy Machine File", "for CI, a colleague or a bug report"],
  updateMatrix: ["$(cloud-download) Update Build Data", ""],
  chooseServerPython: ["$(settings) Choose Python for the Server", ""],
  restartServer: ["$(debug-restart) Restart Server", ""],
  showLog: ["$(output) Show Log", ""],
} as const;

type Action = keyof typeof ACTIONS;

export async function showActions({ server }: Services, argument: unknown): Promise<void> {
  const folder = typeof argument === "string" ? vscode.Uri.parse(argument) : focusedFolder(server);
  const status = folder && server.statuses.get(folder.fsPath);
  const needsInstall = status?.status === "problem" || status?.status === "not-installed";
  const usual: Action[] = [
    ...(needsInstall ? (["fixInstall", "verifyGpu"] as const) : (["verifyGpu", "fixInstall"] as const)),
    "showReport",
    "selectEnvironment",
    "checkAgain",
    "checkOnline",
    "copyMachineFile",
    "updateMatrix",
    "restartServer",
    "showLog",
  ];
  const whenDown: Partial<Record<typeof server.health.kind, Action[]>> = {
    "no-python": ["chooseServerPython", "restartServer", "showLog"],
    stopped: ["restartServer", "showLog", "chooseServerPython"],
  };
  const items = (whenDown[server.health.kind] ?? usual).map((action) => {
    const [label, description] = ACTIONS[action];
    return { action, label, description };
  });
  const placeHolder = status && server.health.kind === "running" ? plainLabel(status.text) : "torchready";
  const chosen = await vscode.window.showQuickPick(items, { placeHolder });
  if (chosen) {
    await vscode.commands.executeCommand(`torchready.${chosen.action}`, folder?.toString());
  }
}
