// The manual and the rules' pages are packed with the extension, and VS Code's Markdown preview shows them.

import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient/node";
import { commandUri } from "./text";

const EXPLAIN_RULE = "torchready.explainRule";
const RULE_NAME = /^[a-z0-9-]+$/;

export function registerManual({ extensionUri }: vscode.ExtensionContext): vscode.Disposable {
  const page = (name: string) => vscode.Uri.joinPath(extensionUri, "docs", `${name}.md`);
  return vscode.Disposable.from(
    vscode.commands.registerCommand("torchready.openManual", () =>
      vscode.commands.executeCommand("markdown.showPreview", page("editors")),
    ),
    vscode.commands.registerCommand(EXPLAIN_RULE, (rule: unknown) => {
      const name = typeof rule === "string" && RULE_NAME.test(rule) ? rule : "rules";
      return vscode.commands.executeCommand("markdown.showPreviewToSide", page(name));
    }),
  );
}

/** The server's own link is to a file, which VS Code would open as Markdown source. */
export const withRuleLinks: Middleware["handleDiagnostics"] = (uri, diagnostics, next) => {
  for (const diagnostic of diagnostics) {
    const value = typeof diagnostic.code === "object" ? diagnostic.code.value : diagnostic.code;
    if (value !== undefined) {
      diagnostic.code = { value, target: vscode.Uri.parse(commandUri(EXPLAIN_RULE, [value])) };
    }
  }
  next(uri, diagnostics);
};
