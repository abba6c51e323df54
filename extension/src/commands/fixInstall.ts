// Fix Torch Install: from choosing the project to making its environment the one that is run.

import * as vscode from "vscode";
import { exists, shorten } from "../paths";
import type { Status } from "../protocol";
import { isSameEnvironment, isShared } from "../python/onDisk";
import { environmentSetting, setEnvironmentSetting } from "../settings";
import { plainLabel } from "../text";
import { environmentOf, invocation, targetArguments } from "./commandLine";
import { preparedFolder } from "./runPrograms";
import type { Services } from "./services";

const TITLE = "Fix Torch Install";

export async function fixInstall(services: Services, argument: unknown, atFault?: unknown): Promise<void> {
  const folder = await preparedFolder(services, TITLE, argument);
  if (!folder) {
    return;
  }
  const shown = services.server.statuses.get(folder.fsPath);
  // A quick-fix names the environment of its finding, or null if that project has none yet.
  const isOfAnother = (typeof atFault === "string" || atFault === null) && atFault !== shown?.environment;
  const status = isOfAnother ? undefined : shown;
  const project = await chosenProject(status, folder);
  if (!project) {
    return;
  }
  const described = isOfAnother ? atFault : environmentOf(services, folder);
  const named = await environmentToName(services, folder, described);
  const call = await installCall(services, folder, project, named);
  const progress = await services.terminals.holdDuring(folder, () => services.tasks.run(TITLE, call, folder));
  const isKernels = status?.notebook && named;
  if (progress.environment && !isKernels) {
    await select(services, folder, progress.environment, named);
  }
  await services.server.refresh();
  const notebook = services.server.statuses.get(folder.fsPath)?.notebook;
  if (progress.environment && notebook && !named) {
    await askForKernel(vscode.Uri.parse(notebook));
  }
  await services.terminals.update();
  if (progress.environment && services.terminals.hasOld(folder)) {
    services.tasks.item.offerNewTerminal(TITLE, progress, folder);
  }
}

async function chosenProject(status: Status | undefined, folder: vscode.Uri): Promise<vscode.Uri | undefined> {
  const choices = status?.choices?.map((choice) => vscode.Uri.parse(choice)) ?? [folder];
  if (choices.length === 1) {
    return choices[0];
  }
  const items = choices.map((uri) => ({ label: plainLabel(vscode.workspace.asRelativePath(uri, false)), uri }));
  const placeHolder = "Several projects here use torch. Which one is it for?";
  return (await vscode.window.showQuickPick(items, { title: TITLE, placeHolder }))?.uri;
}

async function environmentToName(
  { environments }: Services,
  folder: vscode.Uri,
  shown: string | null | undefined,
): Promise<string | undefined> {
  const selection = environments.of(folder);
  if (!shown) {
    // `install` makes a selected environment again if it has been deleted.
    return selection && !(await exists(selection.environment)) ? selection.environment : undefined;
  }
  // Naming a system Python allows installing into it, and a Python extension picks one without being asked.
  const setting = environmentSetting(folder);
  return !(await isShared(shown)) || (setting && (await isSameEnvironment(setting, shown))) ? shown : undefined;
}

async function installCall(services: Services, folder: vscode.Uri, project: vscode.Uri, named: string | undefined) {
  const call = await invocation(services, ["install", project.fsPath, ...targetArguments(named)], folder);
  return named && (await isShared(named))
    ? { ...call, env: { ...call.env, TORCHREADY_ENVIRONMENT_IS_CHOSEN: "1" } }
    : call;
}

/** A selection gives way if the install did not use it, unless it is the environment of another project here. */
async function select({ environments }: Services, folder: vscode.Uri, installedInto: string, named?: string) {
  const givesWay = async (selected: string) =>
    !(await exists(selected)) || (await isShared(selected)) || (!!named && (await isSameEnvironment(selected, named)));
  const setting = environmentSetting(folder);
  if (setting && !(await isSameEnvironment(setting, installedInto)) && (await givesWay(setting))) {
    await setEnvironmentSetting(folder, shorten(installedInto, folder.fsPath));
  }
  await environments.selectInExtensions(folder, installedInto, givesWay);
}

/** The kernel is a shared Python, so the install went elsewhere. Only the user can change a notebook's kernel. */
async function askForKernel(notebook: vscode.Uri): Promise<void> {
  await vscode.window.showNotebookDocument(await vscode.workspace.openNotebookDocument(notebook));
  await vscode.commands.executeCommand("notebook.selectKernel");
}
