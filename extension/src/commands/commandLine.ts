// Calls of the bundled command line.

import * as vscode from "vscode";
import { OLDEST_PYTHON } from "../host/search";
import { capture, type Invocation } from "../process";
import { machineFile } from "../settings";
import type { Services } from "./services";

const SECONDS = 120;
const FINDINGS = 1;

export async function invocation({ bundle }: Services, args: string[], folder?: vscode.Uri): Promise<Invocation> {
  const { host } = await bundle.find();
  if (!host) {
    throw new Error(`Python ${OLDEST_PYTHON} or newer is needed, and none was found. The log lists what was tried.`);
  }
  return bundle.invocation(host, args, folder);
}

/** The one that the status bar describes. A terminal's variables might lead discovery to another. */
export function environmentOf({ server, environments }: Services, folder: vscode.Uri): string | undefined {
  const status = server.statuses.get(folder.fsPath);
  return status?.project ? (status.environment ?? undefined) : environments.of(folder)?.environment;
}

/** The path of the folder, or of its sub-project, that the status bar describes. */
export function projectOf({ server }: Services, folder: vscode.Uri): string {
  const project = server.statuses.get(folder.fsPath)?.project;
  return (project ? vscode.Uri.parse(project) : folder).fsPath;
}

export function targetArguments(environment: string | undefined): string[] {
  const machine = machineFile();
  return [...(environment ? [`--env=${environment}`] : []), ...(machine ? [`--machine=${machine}`] : [])];
}

/** For the commands that ask nothing and change nothing, and so need no terminal. */
export async function outputOf(services: Services, args: string[], folder?: vscode.Uri, input = ""): Promise<string> {
  const call = await invocation(
    services,
    [...args, ...targetArguments(folder && environmentOf(services, folder))],
    folder,
  );
  const progress = { location: vscode.ProgressLocation.Window, title: `torchready ${args[0]}` };
  const { stdout, stderr, code, failure } = await vscode.window.withProgress(progress, () =>
    capture(call, SECONDS, input),
  );
  if (stderr) {
    services.log.warn(stderr.trimEnd());
  }
  if (failure && !(code === FINDINGS && stdout)) {
    throw new Error(`"${args[0]}" ${failure}.`);
  }
  return stdout;
}
