import * as vscode from "vscode";
import type { Server } from "./server";

function activeFile(): vscode.Uri | undefined {
  const file = vscode.window.activeNotebookEditor?.notebook.uri ?? vscode.window.activeTextEditor?.document.uri;
  return file?.scheme === "file" ? file : undefined;
}

/** Tells the server which file is in view. A tab that is no file, such as the report, leaves it with the last one. */
export function followFocus(server: Server): vscode.Disposable {
  function send(): void {
    const file = activeFile();
    if (file || vscode.window.tabGroups.all.every((group) => group.tabs.length === 0)) {
      server.sendFocus(file);
    }
  }
  send();
  return vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(send),
    vscode.window.onDidChangeActiveNotebookEditor(send),
    vscode.window.tabGroups.onDidChangeTabs(({ closed }) => closed.length > 0 && send()),
  );
}

/** The folder of the file being edited: its workspace folder, or for a file outside them the one it lies in. */
export function activeFolder(server: Server): vscode.Uri | undefined {
  const file = activeFile();
  if (!file) {
    return undefined;
  }
  const beside = vscode.Uri.joinPath(file, "..");
  return vscode.workspace.getWorkspaceFolder(file)?.uri ?? (server.statuses.has(beside.fsPath) ? beside : undefined);
}

/** The folder that the status bar describes: the active one, else the one that most needs attention. */
export function focusedFolder(server: Server): vscode.Uri | undefined {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri);
  const statusOf = (folder: vscode.Uri) => server.statuses.get(folder.fsPath)?.status ?? "no-torch";
  return (
    activeFolder(server) ??
    folders.find((folder) => statusOf(folder) === "problem") ??
    folders.find((folder) => statusOf(folder) !== "no-torch") ??
    folders[0]
  );
}

/** The folder that a command acts on. It asks only where that is in doubt. */
export async function commandFolder(server: Server, argument: unknown): Promise<vscode.Uri | undefined> {
  if (typeof argument === "string") {
    return vscode.Uri.parse(argument);
  }
  const folders = vscode.workspace.workspaceFolders ?? [];
  const evident = activeFolder(server) ?? (folders.length === 1 ? folders[0]?.uri : undefined);
  if (!evident && folders.length === 0) {
    throw new Error("Open a project's folder first.");
  }
  return evident ?? (await vscode.window.showWorkspaceFolderPick())?.uri;
}
