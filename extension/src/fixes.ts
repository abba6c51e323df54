// VS Code's language client drops the versions from a quick-fix's edits, and would apply them to any text.
// So each edit is handed to a command, which compares the versions first.

import { stat } from "node:fs/promises";
import * as vscode from "vscode";
import {
  CodeAction,
  CodeActionRequest,
  type Command,
  type Middleware,
  TextDocumentEdit,
} from "vscode-languageclient/node";

const APPLY_FIX = "torchready.applyFix";

interface Change extends TextDocumentEdit {
  /** For a file that the server read from the disk. */
  readonly stamp: string | undefined;
}

export const withVersionChecks: Middleware["sendRequest"] = async (type, params, token, next) => {
  const result = await next(type, params, token);
  const method = typeof type === "string" ? type : type.method;
  if (method === CodeActionRequest.method && Array.isArray(result)) {
    await Promise.all(result.filter(CodeAction.is).map(addVersionCheck));
  }
  return result;
};

async function addVersionCheck(action: CodeAction): Promise<void> {
  const edits = action.edit?.documentChanges?.filter(TextDocumentEdit.is);
  if (edits) {
    const changes = await Promise.all(edits.map(async (edit) => ({ ...edit, stamp: await stampOf(edit) })));
    action.command = { title: action.title, command: APPLY_FIX, arguments: [changes, action.command] };
    delete action.edit;
  }
}

async function stampOf({ textDocument }: TextDocumentEdit): Promise<string | undefined> {
  if (typeof textDocument.version === "number") {
    return undefined;
  }
  const found = await stat(vscode.Uri.parse(textDocument.uri).fsPath).catch(() => undefined);
  return found && `${found.ino} ${found.mtimeMs} ${found.size}`;
}

export function registerApplyFix(): vscode.Disposable {
  return vscode.commands.registerCommand(APPLY_FIX, async (changes: Change[], then?: Command) => {
    const edit = await editIfCurrent(changes);
    if (!edit || !(await vscode.workspace.applyEdit(edit))) {
      void vscode.window.showWarningMessage("A file has changed since this fix was worked out. Ask for it again.");
    } else if (then) {
      await vscode.commands.executeCommand(then.command, ...(then.arguments ?? []));
    }
  });
}

async function editIfCurrent(changes: Change[]): Promise<vscode.WorkspaceEdit | undefined> {
  const opened = await Promise.all(changes.map(open)).catch(() => undefined);
  const edit = new vscode.WorkspaceEdit();
  for (const { change, document, stamp } of opened ?? []) {
    const { version } = change.textDocument;
    if (typeof version === "number" ? document.version !== version : document.isDirty || stamp !== change.stamp) {
      return undefined;
    }
    for (const one of change.edits) {
      const { start, end } = one.range;
      const range = new vscode.Range(start.line, start.character, end.line, end.character);
      edit.replace(document.uri, range, "newText" in one ? one.newText : "");
    }
  }
  return opened && edit;
}

async function open(change: Change) {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(change.textDocument.uri));
  return { change, document, stamp: await stampOf(change) };
}
