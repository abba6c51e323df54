// The selected text. VS Code gives an editor's directly, and any other only by way of the clipboard.
// Each function resolves to "" if nothing is selected, and to undefined if the user declines to use the clipboard.

import * as vscode from "vscode";

const COPY_FOCUSED = "editor.action.clipboardCopyAction";
const COPY_TERMINAL = "workbench.action.terminal.copySelection";
const CELL_ERROR = "application/vnd.code.notebook.error";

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
    const focused = await copied(COPY_FOCUSED);
    if (focused && !copiedUnselected().includes(focused)) {
      return focused;
    }
    return editorSelection() || errorOfCell() || (activeTerminal ? copied(COPY_TERMINAL) : "");
  });
}

/** With no text selected, Copy takes the cursor's line in an editor, and whole cells in a notebook. */
function copiedUnselected(): string[] {
  const editor = vscode.window.activeTextEditor;
  const line = editor?.selection.isEmpty ? editor.document.lineAt(editor.selection.active).text : "";
  const sources = selectedCells().map((cell) => cell.document.getText());
  return [line.trim(), sources.join("\n").trim()];
}

function selectedCells(): vscode.NotebookCell[] {
  const editor = vscode.window.activeNotebookEditor;
  return editor?.notebook.getCells(editor.selection) ?? [];
}

/** From the palette, Copy does not reach the text selected in a cell's output. */
function errorOfCell(): string {
  const outputs = selectedCells().flatMap((cell) => cell.outputs);
  const error = outputs.flatMap((output) => output.items).find((item) => item.mime === CELL_ERROR);
  if (!error) {
    return "";
  }
  const { name, message } = JSON.parse(new TextDecoder().decode(error.data));
  return `${name}: ${message}`;
}

async function copied(command: string): Promise<string> {
  const { clipboard } = vscode.env;
  await clipboard.writeText("");
  await vscode.commands.executeCommand(command);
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
