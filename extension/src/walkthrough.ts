// The walkthrough is in package.json. Its steps are ticked off by the context keys that are set here.

import * as vscode from "vscode";
import { focusedFolder } from "./focus";
import type { Server } from "./server";

export function registerWalkthrough({ extension }: vscode.ExtensionContext, server: Server): vscode.Disposable {
  const open = () => vscode.commands.executeCommand("workbench.action.openWalkthrough", `${extension.id}#start`);

  function update(): void {
    const folder = focusedFolder(server);
    const status = folder && server.statuses.get(folder.fsPath);
    // One key, because between two a step could be ticked off by the new status and the old next step.
    const progress = status && `${status.status}/${status.next?.action ?? "done"}`;
    void vscode.commands.executeCommand("setContext", "torchready.progress", progress);
  }

  return vscode.Disposable.from(
    server.onDidChange(update),
    vscode.window.onDidChangeActiveTextEditor(update),
    vscode.commands.registerCommand("torchready.openWalkthrough", async () => {
      await open();
      // VS Code reads the extensions' walkthroughs only once one is opened, and shows its own in the meantime.
      await open();
      // A condition that held before they were read ticks nothing off, so each step has a second one with this key.
      await vscode.commands.executeCommand("setContext", "torchready.walkthroughOpened", true);
    }),
  );
}
