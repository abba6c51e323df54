// The selected text. VS Code gives an editor's directly, and any other only by way of the clipboard.
// Each function resolves to "" if nothing is selected, and to undefined if the user declines to use the clipboard.

import { setTimeout as pause } from "node:timers/promises";
import * as vscode from "vscode";

const COPY_FOCUSED = "editor.action.clipboardCopyAction";
const COPY_TERMINAL = "workbench.action.terminal.copySelection";
const CELL_ERROR = "application/vnd.code.notebook.error";
/** A cell's output is a page of its own, which copies a moment after it is asked to. */
const OUTPUT_MILLISECONDS = 1000;
const POLL_MILLISECONDS = 50;

export function editorSelection(): string {
  const editor = vscode.window.activeTextEditor;
  return editor?.document.getText(editor.selection).trim() ?? "";
}

export async function terminalSelection(): Promise<string | undefined> {
  return vscode.window.activeTerminal ? withClipboard(() => copied(COPY_TERMINAL)) : "";
}

/** Extensions are not told what has the focus, but Copy acts on it. If that has no selection, any other is taken. */
export async function focusedSelection(): Promise<string | undefined> {
  const { activeTerminal, activeNotebookEditor } = vscode.window;
  if (!activeTerminal && !activeNotebookEditor && !vscode.debug.activeDebugSession) {
    return editorSelection();
  }
  return withClipboard(async () => {
    const focused = await copied(COPY_FOCUSED, activeNotebookEditor ? OUTPUT_MILLISECONDS : 0);
    if (focused && focused !== lineAtBareCursor()) {
      return focused;
    }
    return editorSelection() || errorOfCell() || (activeTerminal ? copied(COPY_TERMINAL) : "");
  });
}

/** Copy takes this line from an editor with no selection. */
function lineAtBareCursor(): string | undefined {
  const editor = vscode.window.activeTextEditor;
  return editor?.selection.isEmpty ? editor.document.lineAt(editor.selection.active).text.trim() : undefined;
}

function errorOfCell(): string {
  const editor = vscode.window.activeNotebookEditor;
  const outputs = editor?.notebook.getCells(editor.selection).flatMap((cell) => cell.outputs) ?? [];
  const error = outputs.flatMap((output) => output.items).find((item) => item.mime === CELL_ERROR);
  if (!error) {
    return "";
  }
  const { name, message } = JSON.parse(new TextDecoder().decode(error.data));
  return `${name}: ${message}`;
}

async function copied(command: string, milliseconds = 0): Promise<string> {
  const { clipboard } = vscode.env;
  await clipboard.writeText("");
  await vscode.commands.executeCommand(command);
  for (let waited = 0; waited < milliseconds && !(await clipboard.readText()); waited += POLL_MILLISECONDS) {
    await pause(POLL_MILLISECONDS);
  }
  return (await clipboard.readText()).trim();
}

async function withClipboard(read: () => Promise<string>): Promise<string | undefined> {
  const before = await vscode.env.clipboard.readText();
  // Only text can be put back, and an image or a copied file reads as none.
  if (!before && !(await mayReplaceClipboard())) {
    return undefined;
  }
  try {
    return await read();
  } finally {
    await vscode.env.clipboard.writeText(before);
  }
}

/** A modal question, because that gives the focus back to the selection. */
async function mayReplaceClipboard(): Promise<boolean> {
  const question = "The selection is read through the clipboard. If that holds an image or a file, it will be lost.";
  return (await vscode.window.showWarningMessage(question, { modal: true }, "Continue")) !== undefined;
}
