import * as vscode from "vscode";
import { appearance, type StatusBarState } from "./appearance";
import { focusedFolder } from "./focus";
import type { ProjectDetector } from "./projectDetector";
import type { Environments } from "./python/environments";
import type { Terminals } from "./python/terminals";
import type { Server } from "./server";

export function showStatusBar(
  server: Server,
  environments: Environments,
  terminals: Terminals,
  detector: ProjectDetector,
): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  item.name = "torchready";
  // VS Code drops a command that has arguments when the item changes, and a click at that moment fails.
  item.command = "torchready.showActions";

  function currentState(folder: vscode.Uri | undefined): StatusBarState {
    const status = folder && server.statuses.get(folder.fsPath);
    const isOfFolder =
      status?.project && !status.notebook && vscode.Uri.parse(status.project).fsPath === folder?.fsPath;
    const selection = folder && isOfFolder ? environments.of(folder) : undefined;
    const hasSeveral = (vscode.workspace.workspaceFolders?.length ?? 0) > 1;
    return {
      health: server.health,
      status,
      // With no folder, a running server has nothing to check.
      mentionsTorch: detector.mentionsTorch && (folder !== undefined || server.health.kind !== "running"),
      folderName: folder && hasSeveral ? vscode.workspace.getWorkspaceFolder(folder)?.name : undefined,
      selectedBy: selection && (selection.extension?.name ?? "the setting torchready.environment"),
      terminalNotes: folder && terminals.notes(folder),
      terminalsDiffer: folder && terminals.isOverruled(folder),
      trusted: vscode.workspace.isTrusted,
    };
  }

  function update(): void {
    const folder = focusedFolder(server);
    const look = appearance(currentState(folder));
    void vscode.commands.executeCommand(
      "setContext",
      "torchready.usesTorch",
      look !== undefined || detector.mentionsTorch,
    );
    if (!look) {
      item.hide();
      return;
    }
    item.text = `$(${look.icon}) ${look.text}`;
    item.accessibilityInformation = { label: `${look.text}. Show torchready's actions`, role: "button" };
    const tooltip = new vscode.MarkdownString(look.tooltip, true);
    // Text from files is escaped, and no link could run another command than those that the tooltip offers anyway.
    tooltip.isTrusted = { enabledCommands: look.commands ?? [] };
    item.tooltip = tooltip;
    item.backgroundColor = look.background && new vscode.ThemeColor(`statusBarItem.${look.background}Background`);
    item.show();
  }

  return vscode.Disposable.from(
    item,
    server.onDidChange(update),
    environments.onDidChange(update),
    terminals.onDidChange(update),
    detector.onDidDetect(update),
    vscode.window.onDidChangeActiveTextEditor(update),
    vscode.window.onDidChangeActiveNotebookEditor(update),
  );
}
