import * as vscode from "vscode";
import type { Line } from "../protocol";
import type { Services } from "./services";

/** Opens the line at fault with its message under it. A hover would close as soon as the pointer moves. */
export async function goToProblem(_services: Services, argument: unknown): Promise<void> {
  const { uri, line, character } = argument as Line;
  const selection = new vscode.Range(line, character, line, character);
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection });
  await vscode.commands.executeCommand("editor.action.marker.next");
}
