// Where VS Code preselects a suggestion, Enter accepts it, even from a list that the server is about to withdraw.
// So there a list opens only when the user asks for it.

import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient/node";

export const provideCompletionItem: Middleware["provideCompletionItem"] = (
  document,
  position,
  context,
  token,
  next,
) => {
  const preselects = vscode.workspace.getConfiguration("editor.suggest", document).get("selectionMode") !== "never";
  return preselects && mayOpenByItself(document, position, context) ? [] : next(document, position, context, token);
};

/** Typing a word makes the same request as Ctrl+Space does. */
function mayOpenByItself(
  document: vscode.TextDocument,
  position: vscode.Position,
  { triggerKind }: vscode.CompletionContext,
): boolean {
  if (triggerKind === vscode.CompletionTriggerKind.Invoke) {
    return document.getWordRangeAtPosition(position)?.end.isEqual(position) ?? false;
  }
  return triggerKind === vscode.CompletionTriggerKind.TriggerCharacter;
}
