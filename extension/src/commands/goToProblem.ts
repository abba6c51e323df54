import * as vscode from "vscode";
import type { Line } from "../protocol";
import type { Services } from "./services";

/** Opens the line at fault with the menu of its quick-fixes. */
export async function goToProblem(_services: Services, argument: unknown): Promise<void> {
  const { uri, line, character } = argument as Line;
  const selection = new vscode.Range(line, character, line, character);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection });
  await vscode.commands.executeCommand("editor.action.quickFix");
}
