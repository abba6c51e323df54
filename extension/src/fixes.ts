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

/**
 * Applies an action from outside the editor, and returns the documents that it changed. A file is saved unless it had
 * unsaved changes before, since the user is not looking at it.
 */
export async function applyAction(action: CodeAction): Promise<vscode.Uri[]> {
  const uris = action.edit?.documentChanges?.filter(TextDocumentEdit.is).map((edit) => edit.textDocument.uri) ?? [];
  const documents = await Promise.all(uris.map((uri) => vscode.workspace.openTextDocument(vscode.Uri.parse(uri))));
  const before = documents.map((document) => ({ document, version: document.version, wasDirty: document.isDirty }));
  await addVersionCheck(action);
  const done =
    action.command && vscode.commands.executeCommand(action.command.command, ...(action.command.arguments ?? []));
  // Any other command may wait for the user for as long as they like.
  if (documents.length > 0) {
    await done;
  }
  const changed = before.filter(({ document, version }) => document.version !== version);
  for (const { document, wasDirty } of changed) {
    if (!wasDirty && document.uri.scheme === "file") {
      await document.save();
    }
  }
  return changed.map(({ document }) => document.uri);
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
