// The commands that write a setting.

import * as vscode from "vscode";
import { commandFolder } from "../focus";
import { OLDEST_PYTHON } from "../host/search";
import { exists, expand, shorten } from "../paths";
import { environmentsIn } from "../python/onDisk";
import { SECTION, serverPython, setEnvironmentSetting } from "../settings";
import { plainLabel } from "../text";
import { environmentOf } from "./commandLine";
import type { Services } from "./services";
import { isTrustedFor } from "./trust";

interface Item extends vscode.QuickPickItem {
  /** Resolves to the setting's value, which is empty for "automatic", or to undefined if the user gives up. */
  readonly value: () => Thenable<string | undefined>;
}

export async function selectEnvironment(services: Services, argument: unknown): Promise<void> {
  const title = "Select Environment";
  const folder = isTrustedFor(title) && (await commandFolder(services.server, argument));
  if (!folder) {
    return;
  }
  const item = await vscode.window.showQuickPick(environmentItems(services, folder), { title });
  const value = await item?.value();
  if (value !== undefined) {
    await setEnvironmentSetting(folder, value || undefined);
  }
  if (value) {
    await services.environments.selectInExtensions(folder, expand(value, folder.fsPath));
  }
}

/** For when a Python extension would activate another environment than the one that the status describes. */
export async function useInTerminals(services: Services, argument: unknown): Promise<void> {
  const folder = isTrustedFor("Use It in Terminals") && (await commandFolder(services.server, argument));
  const activation = folder && services.server.statuses.get(folder.fsPath)?.terminal;
  if (activation) {
    await services.environments.selectInExtensions(folder, activation.environment);
  }
}

async function environmentItems(services: Services, folder: vscode.Uri): Promise<Item[]> {
  const inUse = environmentOf(services, folder);
  const found = [...(await environmentsIn(folder.fsPath)), ...(await services.environments.known())];
  const items = [...new Set([...(inUse ? [inUse] : []), ...found])].map((environment) => {
    const value = shorten(environment, folder.fsPath);
    return { label: plainLabel(value), description: environment === inUse ? "in use" : "", value: async () => value };
  });
  return [
    ...items,
    { label: "Automatic", description: "the Python extension's choice, or the project's own", value: async () => "" },
    { label: "Enter a path...", value: () => askForPath("A venv, a conda prefix or an interpreter", folder.fsPath) },
  ];
}

export async function chooseServerPython(): Promise<void> {
  const prompt = `The full path of a Python ${OLDEST_PYTHON} or newer. Leave it empty to search for one.`;
  const value = await askForPath(prompt, undefined, serverPython());
  if (value !== undefined) {
    const target = vscode.ConfigurationTarget.Global;
    await vscode.workspace.getConfiguration(SECTION).update("serverPython", value || undefined, target);
  }
}

async function askForPath(prompt: string, folder: string | undefined, value = ""): Promise<string | undefined> {
  const validateInput = async (typed: string) =>
    !typed.trim() || (await exists(expand(typed.trim(), folder))) ? undefined : "There is nothing at this path.";
  return (await vscode.window.showInputBox({ prompt, value, validateInput, ignoreFocusOut: true }))?.trim();
}
