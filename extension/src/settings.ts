import * as vscode from "vscode";
import { expand } from "./paths";

export const SECTION = "torchready";

function written(name: string, scope?: vscode.Uri): string | undefined {
  const value = vscode.workspace.getConfiguration(SECTION, scope).get(name);
  return (typeof value === "string" && value.trim()) || undefined;
}

export function environmentSetting(folder: vscode.Uri): string | undefined {
  const value = written("environment", folder);
  return value && expand(value, folder.fsPath);
}

export function machineFile(): string | undefined {
  const first = vscode.workspace.workspaceFolders?.[0]?.uri;
  const value = written("machineFile", first);
  return value && expand(value, first?.fsPath);
}

export function serverPython(): string | undefined {
  const value = written("serverPython");
  return value && expand(value, undefined);
}

export function mirrorVariables(): Record<string, string> {
  const mirror = written("mirror");
  return mirror ? { TORCHREADY_MIRROR: mirror } : {};
}

/** The setting by which the user keeps terminals as they are, be it ours or a Python extension's. */
export function activationTurnedOffBy(folder: vscode.Uri): string | undefined {
  const settings = vscode.workspace.getConfiguration(undefined, folder);
  const offValues = {
    [`${SECTION}.activateTerminals`]: false,
    "python.terminal.activateEnvironment": false,
    "python-envs.terminal.autoActivationType": "off",
  };
  return Object.entries(offValues).find(([name, off]) => settings.get(name) === off)?.[0];
}

export async function setEnvironmentSetting(folder: vscode.Uri, value: string | undefined): Promise<void> {
  const { WorkspaceFolder, Global } = vscode.ConfigurationTarget;
  const target = vscode.workspace.getWorkspaceFolder(folder) ? WorkspaceFolder : Global;
  await vscode.workspace.getConfiguration(SECTION, folder).update("environment", value, target);
}

export function needsRestart(event: vscode.ConfigurationChangeEvent): boolean {
  return ["machineFile", "serverPython", "mirror"].some((name) => event.affectsConfiguration(`${SECTION}.${name}`));
}
