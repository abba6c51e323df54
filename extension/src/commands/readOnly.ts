// The commands that only read. They work in an untrusted workspace too.

import * as vscode from "vscode";
import { commandFolder, focusedFolder } from "../focus";
import { outputOf } from "./commandLine";
import type { Services } from "./services";

export async function showReport(services: Services, argument: unknown): Promise<void> {
  const folder = await commandFolder(services.server, argument);
  if (folder) {
    await services.outputEditors.show("torchready report", await outputOf(services, ["doctor", folder.fsPath], folder));
  }
}

export async function copyMachineFile(services: Services): Promise<void> {
  await vscode.env.clipboard.writeText(await outputOf(services, ["machine"], focusedFolder(services.server)));
  vscode.window.setStatusBarMessage("The machine file is on the clipboard.", 5000);
}

export async function explainError(services: Services): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  await explain(services, editor?.document.getText(editor.selection).trim() || (await terminalSelection()));
}

export async function explainTerminalError(services: Services): Promise<void> {
  await explain(services, await terminalSelection());
}

async function explain(services: Services, error: string | undefined): Promise<void> {
  if (error === undefined) {
    return;
  }
  if (!error) {
    throw new Error("Select the error's text in an editor or a terminal first.");
  }
  const explanation = await outputOf(services, ["explain", "--error", "-"], focusedFolder(services.server), error);
  await services.outputEditors.show("torchready explanation", explanation);
}

/** VS Code gives extensions a terminal's selection only by way of the clipboard. Undefined if the user declines. */
async function terminalSelection(): Promise<string | undefined> {
  if (!vscode.window.activeTerminal) {
    return "";
  }
  const { clipboard } = vscode.env;
  const before = await clipboard.readText();
  // Only text can be put back, and an image or a copied file reads as none.
  if (!before && !(await mayReplaceClipboard())) {
    return undefined;
  }
  try {
    await clipboard.writeText("");
    await vscode.commands.executeCommand("workbench.action.terminal.copySelection");
    return (await clipboard.readText()).trim();
  } finally {
    await clipboard.writeText(before);
  }
}

async function mayReplaceClipboard(): Promise<boolean> {
  const question = "The selection is read through the clipboard. If that holds an image or a file, it will be lost.";
  return (await vscode.window.showWarningMessage(question, "Continue")) !== undefined;
}
