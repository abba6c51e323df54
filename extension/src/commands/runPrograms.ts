// The commands that start other programs, and so need a trusted workspace.

import * as vscode from "vscode";
import { SYNCED_FILES } from "../files";
import { commandFolder } from "../focus";
import { isWithin } from "../paths";
import { buildStepsPage } from "../views/buildStepsPage";
import { environmentOf, invocation, outputOf, projectOf, targetArguments } from "./commandLine";
import type { Services } from "./services";
import { isTrustedFor } from "./trust";

export async function verifyGpu(services: Services, argument: unknown): Promise<void> {
  const title = "Verify GPU";
  const folder = await preparedFolder(services, title, argument);
  if (!folder) {
    return;
  }
  if (services.server.statuses.get(folder.fsPath)?.environment === null) {
    const text = "There is nothing to test yet, as this project has no environment.";
    if (await vscode.window.showInformationMessage(text, "Fix Torch Install")) {
      await vscode.commands.executeCommand("torchready.fixInstall", folder.toString());
    }
    return;
  }
  const args = ["verify", projectOf(services, folder), ...targetArguments(environmentOf(services, folder))];
  await services.tasks.run(title, await invocation(services, args, folder), folder);
  await services.server.refresh();
}

/** Too long for the terminal's panel, and meant to be copied from. */
export async function showBuildSteps(services: Services, argument: unknown): Promise<void> {
  const folder = await preparedFolder(services, "Show Build Steps", argument);
  if (folder) {
    const guide = await outputOf(services, ["doctor", "--build", "--format=json", projectOf(services, folder)], folder);
    services.views.buildSteps.reveal();
    services.views.buildSteps.show(buildStepsPage(JSON.parse(guide)), "title");
  }
}

export async function updateMatrix(services: Services): Promise<void> {
  const title = "Update Build Data";
  if (isTrustedFor(title)) {
    await services.tasks.run(title, await invocation(services, ["matrix", "update"]));
    await services.server.refresh();
  }
}

/** The command's folder with its files saved, or nothing if the command may not run. */
export async function preparedFolder(
  services: Services,
  title: string,
  argument: unknown,
): Promise<vscode.Uri | undefined> {
  const folder = isTrustedFor(title) ? await commandFolder(services.server, argument) : undefined;
  if (folder) {
    await saveProjectFiles(folder);
  }
  return folder;
}

/** The command line reads the disk, and must see what the status bar saw. */
async function saveProjectFiles(folder: vscode.Uri): Promise<void> {
  for (const document of vscode.workspace.textDocuments) {
    const isOurs = vscode.languages.match(SYNCED_FILES, document) > 0 && isWithin(document.uri.fsPath, folder.fsPath);
    if (isOurs && document.isDirty && !(await document.save())) {
      throw new Error(`${vscode.workspace.asRelativePath(document.uri)} could not be saved.`);
    }
  }
}
