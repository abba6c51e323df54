// Starts the bundled server and shows what it says. Every verdict is the server's.

import * as vscode from "vscode";
import { registerCommands } from "./commands";
import { OutputEditors } from "./commands/outputEditors";
import { Tasks } from "./commands/tasks";
import { registerApplyFix } from "./fixes";
import { Bundle } from "./host/bundle";
import { ProjectDetector } from "./projectDetector";
import { Environments } from "./python/environments";
import { environmentsIn } from "./python/onDisk";
import { Server } from "./server";
import { needsRestart } from "./settings";
import { showStatusBar } from "./statusBar";

let stopServer: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("torchready", { log: true });
  const environments = new Environments(log);
  const bundle = new Bundle(context, log, () => everyEnvironment(environments));
  const server = new Server(bundle, environments, log);
  const detector = new ProjectDetector();
  const outputEditors = new OutputEditors();
  const restartIfStarted = () => server.health.kind !== "idle" && server.restart();
  stopServer = () => server.stop();

  context.subscriptions.push(
    log,
    environments,
    detector,
    outputEditors,
    showStatusBar(server, environments, detector),
    ...registerCommands({ bundle, server, environments, outputEditors, log, tasks: new Tasks() }),
    registerApplyFix(),
    detector.onDidDetect(() => server.ensureStarted()),
    environments.onDidChange(() => server.sendEnvironments()),
    vscode.workspace.onDidChangeWorkspaceFolders((event) => server.forgetFolders(event.removed)),
    vscode.workspace.onDidChangeConfiguration((event) => needsRestart(event) && restartIfStarted()),
    vscode.workspace.onDidGrantWorkspaceTrust(restartIfStarted),
  );
  void detector.scanWorkspace();
}

export async function deactivate(): Promise<void> {
  await stopServer?.();
}

async function everyEnvironment(environments: Environments): Promise<string[]> {
  const found = await environments.known();
  for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
    const selected = environments.of(uri)?.environment;
    found.push(...(selected ? [selected] : []), ...(await environmentsIn(uri.fsPath)));
  }
  return found;
}
