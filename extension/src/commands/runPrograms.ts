// The commands that start other programs, and so need a trusted workspace.

import * as path from "node:path";
import * as vscode from "vscode";
import { SYNCED_FILES } from "../files";
import { commandFolder } from "../focus";
import { exists, isWithin } from "../paths";
import type { PythonExtension } from "../python/extensions";
import { interpreterOf, isShared } from "../python/onDisk";
import { environmentOf, invocation, outputOf, targetArguments } from "./commandLine";
import type { Services } from "./services";
import { isTrustedFor } from "./trust";

export async function fixInstall(services: Services, argument: unknown, atFault?: unknown): Promise<void> {
  const title = "Fix Torch Install";
  const folder = await preparedFolder(services, title, argument);
  if (!folder) {
    return;
  }
  const selection = services.environments.of(folder);
  // A quick-fix names the environment of its finding, or null if that project has none yet.
  const environment = typeof atFault === "string" || atFault === null ? atFault : environmentOf(services, folder);
  // Naming a system Python allows installing into it, and a Python extension picks one without being asked.
  const isOurSetting = selection !== undefined && selection.extension === undefined;
  const named = environment && (isOurSetting || !(await isShared(environment))) ? environment : undefined;
  const venvPython = interpreterOf(path.join(folder.fsPath, ".venv"));
  await run(services, title, ["install", folder.fsPath, ...targetArguments(named)], folder);
  if (!named && (await exists(venvPython))) {
    await offerSelection(selection?.extension, folder, venvPython);
  }
}

export async function verifyGpu(services: Services, argument: unknown): Promise<void> {
  const title = "Verify GPU";
  const folder = await preparedFolder(services, title, argument);
  if (folder) {
    await run(services, title, ["verify", folder.fsPath, ...targetArguments(environmentOf(services, folder))], folder);
  }
}

/** Too long for the terminal's panel, and meant to be copied from. */
export async function showBuildSteps(services: Services, argument: unknown): Promise<void> {
  const folder = await preparedFolder(services, "Show Build Steps", argument);
  if (folder) {
    const steps = await outputOf(services, ["doctor", "--build", folder.fsPath], folder);
    await services.outputEditors.show("torchready build steps", steps);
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
async function preparedFolder(services: Services, title: string, argument: unknown): Promise<vscode.Uri | undefined> {
  const folder = isTrustedFor(title) ? await commandFolder(services.server, argument) : undefined;
  if (folder) {
    await saveProjectFiles(folder);
  }
  return folder;
}

async function run(services: Services, title: string, args: string[], folder: vscode.Uri): Promise<void> {
  await services.tasks.run(title, await invocation(services, args, folder), folder);
  await services.server.refresh();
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

/** Otherwise the user's code, and the status, would stay with the system Python. */
async function offerSelection(extension: PythonExtension | undefined, folder: vscode.Uri, python: string) {
  const question = `Select the project's .venv in ${extension?.name}? A system Python is selected now.`;
  if (extension && (await vscode.window.showInformationMessage(question, "Select .venv"))) {
    await extension.select(folder, python);
  }
}
