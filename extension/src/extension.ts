// Starts the bundled server and shows what it says. Every verdict is the server's.

import * as vscode from "vscode";
import { registerCommands } from "./commands";
import { Pages } from "./commands/pages";
import { Tasks } from "./commands/tasks";
import { registerApplyFix } from "./fixes";
import { Bundle } from "./host/bundle";
import { Environments } from "./python/environments";
import { environmentsIn } from "./python/nearby";
import { Relevance } from "./relevance";
import { Server } from "./server";
import { needsRestart } from "./settings";
import { showStatusBar } from "./statusBar";

let stopServer: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("torchready", { log: true });
  const environments = new Environments(log);
  const bundle = new Bundle(context, log, () => everyEnvironment(environments));
  const server = new Server(bundle, environments, log);
  const relevance = new Relevance();
  const pages = new Pages();
  const restartIfStarted = () => server.health.kind !== "idle" && server.restart();
  stopServer = () => server.stop();

  context.subscriptions.push(
    log,
    environments,
    relevance,
    pages,
    showStatusBar(server, environments, relevance),
    ...registerCommands({ bundle, server, environments, pages, log, tasks: new Tasks() }),
    registerApplyFix(),
    relevance.onDidGrow(() => server.ensureStarted()),
    environments.onDidChange(() => server.sendEnvironments()),
    vscode.workspace.onDidChangeWorkspaceFolders((event) => server.forgetFolders(event.removed)),
    vscode.workspace.onDidChangeConfiguration((event) => needsRestart(event) && restartIfStarted()),
    vscode.workspace.onDidGrantWorkspaceTrust(restartIfStarted),
  );
  void relevance.survey();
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
