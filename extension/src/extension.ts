// Starts the bundled server and shows what it says. Every verdict is the server's.

import * as vscode from "vscode";
import { registerCommands } from "./commands";
import { Tasks } from "./commands/tasks";
import { registerApplyFix } from "./fixes";
import { followFocus } from "./focus";
import { Bundle } from "./host/bundle";
import { registerManual } from "./manual";
import { ProjectDetector } from "./projectDetector";
import { Environments } from "./python/environments";
import { Kernels } from "./python/kernels";
import { environmentsIn } from "./python/onDisk";
import { Terminals } from "./python/terminals";
import { Server } from "./server";
import { needsRestart } from "./settings";
import { showStatusBar } from "./statusBar";
import { Views } from "./views";
import { registerWalkthrough } from "./walkthrough";

let stopServer: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("torchready", { log: true });
  const environments = new Environments(log);
  const bundle = new Bundle(context, log, () => everyEnvironment(environments));
  const kernels = new Kernels(log);
  const server = new Server(bundle, environments, kernels, log);
  const terminals = new Terminals(context.environmentVariableCollection, server, environments, log);
  const tasks = new Tasks();
  const detector = new ProjectDetector();
  const views = new Views(context.extensionUri, server);
  const restartIfStarted = () => server.health.kind !== "idle" && server.restart();
  stopServer = () => server.stop();

  context.subscriptions.push(
    log,
    environments,
    kernels,
    terminals,
    tasks,
    detector,
    views,
    showStatusBar(server, environments, terminals, detector),
    followFocus(server),
    ...registerCommands({ bundle, server, environments, views, log, terminals, tasks }),
    registerApplyFix(),
    registerManual(context),
    registerWalkthrough(context, server),
    detector.onDidDetect(() => server.ensureStarted()),
    environments.onDidChange(() => server.sendEnvironments()),
    kernels.onDidChange(() => server.sendKernels()),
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
