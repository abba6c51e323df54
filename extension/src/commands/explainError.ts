import * as path from "node:path";
import * as vscode from "vscode";
import { focusedFolder } from "../focus";
import type { Line } from "../protocol";
import { editorSelection, focusedSelection, terminalSelection } from "../selection";
import type { Explanation, Finding } from "../views/documents";
import { explanationPage } from "../views/explanationPage";
import { outputOf } from "./commandLine";
import type { Services } from "./services";

/** An editor's context menu passes its document's URI. The command palette passes nothing. */
export async function explainError(services: Services, argument: unknown): Promise<void> {
  await explain(services, argument instanceof vscode.Uri ? editorSelection() : await focusedSelection());
}

export async function explainTerminalError(services: Services): Promise<void> {
  await explain(services, await terminalSelection());
}

async function explain(services: Services, error: string | undefined): Promise<void> {
  if (error === undefined) {
    return;
  }
  if (!error) {
    void vscode.window.showInformationMessage("Select the error's text, then run this command again.");
    return;
  }
  const folder = focusedFolder(services.server);
  const answer: Explanation = JSON.parse(
    await outputOf(services, ["explain", "--error", "-", "--format=json"], folder, error),
  );
  const place = folder && answer.finding ? placeOf(answer.finding, folder) : undefined;
  services.views.explanation.reveal();
  services.views.explanation.show(explanationPage({ answer, folder: folder?.toString(), place }), "title");
}

function placeOf(finding: Finding, folder: vscode.Uri): Line | undefined {
  if (finding.path === null || finding.line === null) {
    return undefined;
  }
  return { uri: `${vscode.Uri.file(path.resolve(folder.fsPath, finding.path))}`, line: finding.line - 1, character: 0 };
}
