import * as path from "node:path";
import * as vscode from "vscode";
import { exists } from "../paths";
import type { Activation } from "../protocol";
import type { Server } from "../server";
import { activationTurnedOffBy } from "../settings";
import type { Environments } from "./environments";
import { environmentAround, isSameEnvironment } from "./onDisk";
import { type TerminalUse, terminalNotes, terminalUse } from "./terminalUse";

/** Makes each folder's new terminals run the Python that its status describes. VS Code keeps that over a reload. */
export class Terminals implements vscode.Disposable {
  private readonly uses = new Map<string, TerminalUse>();
  /** For each folder, the terminals that were open when its environment changed, with the PATH prefix they have. */
  private readonly earlier = new Map<string, WeakMap<vscode.Terminal, string | undefined>>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable;
  private queue = Promise.resolve();
  private readonly held = new Set<string>();

  constructor(
    private readonly collection: vscode.GlobalEnvironmentVariableCollection,
    private readonly server: Server,
    private readonly environments: Environments,
    private readonly log: vscode.LogOutputChannel,
  ) {
    const update = () => this.update();
    this.subscriptions = vscode.Disposable.from(
      this.changed,
      server.onDidChange(update),
      environments.onDidChange(update),
      vscode.workspace.onDidChangeConfiguration(update),
      vscode.env.onDidChangeShell(update),
      vscode.window.onDidCloseTerminal(() => this.changed.fire()),
    );
    void update();
  }

  /** Resolves once the variables agree with the statuses as they are now. */
  update(): Promise<void> {
    this.queue = this.queue.then(() => this.updateAll()).catch((error) => this.log.warn(`Terminals: ${error}`));
    return this.queue;
  }

  /** A change of the variables makes VS Code offer to start the install's terminal again, which would end it. */
  async holdDuring<T>(folder: vscode.Uri, install: () => Promise<T>): Promise<T> {
    if (this.held.has(folder.fsPath)) {
      return install();
    }
    this.held.add(folder.fsPath);
    try {
      return await install();
    } finally {
      this.held.delete(folder.fsPath);
    }
  }

  isOverruled(folder: vscode.Uri): boolean {
    return this.uses.get(folder.fsPath)?.kind === "overruled";
  }

  hasOld(folder: vscode.Uri): boolean {
    const [earlier, prefix] = [this.earlier.get(folder.fsPath), prefixOf(this.uses.get(folder.fsPath))];
    return !!prefix && vscode.window.terminals.some((one) => earlier?.has(one) && earlier.get(one) !== prefix);
  }

  notes(folder: vscode.Uri): string[] {
    return terminalNotes(this.uses.get(folder.fsPath) ?? { kind: "none" }, this.hasOld(folder));
  }

  private async updateAll(): Promise<void> {
    // Otherwise our variables would come and go at each start, while a Python extension has yet to answer.
    await this.environments.connected();
    for (const workspaceFolder of vscode.workspace.workspaceFolders ?? []) {
      await this.updateFolder(workspaceFolder.uri, this.collection.getScoped({ workspaceFolder }));
    }
    this.changed.fire();
  }

  private async updateFolder(folder: vscode.Uri, variables: vscode.EnvironmentVariableCollection): Promise<void> {
    const stored = variables.get("PATH")?.value;
    const activation = vscode.workspace.isTrusted ? this.server.statuses.get(folder.fsPath)?.terminal : null;
    const isStoredValid = stored === undefined || (await exists(stored.split(path.delimiter)[0] ?? ""));
    if (this.held.has(folder.fsPath) || (activation === undefined && isStoredValid)) {
      return;
    }
    const use = terminalUse({
      activation: activation ?? null,
      turnedOffBy: activationTurnedOffBy(folder),
      typed: await this.typedInto(folder, activation),
    });
    const before = this.uses.get(folder.fsPath);
    this.uses.set(folder.fsPath, use);
    // At the start, a Python extension sees to the open terminals itself.
    if (before || use.kind !== "theirs") {
      this.noteOpenTerminals(folder, before ? prefixOf(before) : stored, use);
    }
    apply(use.kind === "ours" ? use.activation : undefined, variables);
  }

  private async typedInto(folder: vscode.Uri, activation: Activation | null | undefined) {
    const selection = this.environments.ofActivatingExtension(folder);
    const environment = selection && (await environmentAround(selection.environment));
    if (!selection?.extension || !environment || !activation) {
      return undefined;
    }
    const isSame = await isSameEnvironment(environment, activation.environment);
    return { environment, extension: selection.extension.name, isSame };
  }

  private noteOpenTerminals(folder: vscode.Uri, prefix: string | undefined, use: TerminalUse): void {
    if (prefix === prefixOf(use)) {
      return;
    }
    const earlier = this.earlier.get(folder.fsPath) ?? new WeakMap();
    this.earlier.set(folder.fsPath, earlier);
    for (const terminal of vscode.window.terminals) {
      // When our variables change, VS Code itself starts an untouched terminal again.
      const isRelaunched = use.kind === "ours" && !terminal.state.isInteractedWith;
      if (!isRelaunched && !isOurTask(terminal) && !earlier.has(terminal)) {
        earlier.set(terminal, prefix);
      }
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

export function isOurTask({ creationOptions }: vscode.Terminal): boolean {
  return "env" in creationOptions && creationOptions.env?.TORCHREADY_EDITOR_COMMANDS !== undefined;
}

function prefixOf(use: TerminalUse | undefined): string | undefined {
  return use && "activation" in use ? use.activation.pathPrefix : undefined;
}

/** Each change marks the open terminals as out of date, so what is the same is left alone. */
function apply(activation: Activation | undefined, variables: vscode.EnvironmentVariableCollection): void {
  // A shell's start-up file may put conda first, so PATH is set again after it. Git Bash would misread Windows' paths.
  const applyAtShellIntegration = !/\\bash\.exe$/i.test(vscode.env.shell);
  const stored = variables.get("PATH");
  if (!activation) {
    if (stored) {
      variables.clear();
    }
    return;
  }
  if (stored?.value === activation.pathPrefix && stored.options.applyAtShellIntegration === applyAtShellIntegration) {
    return;
  }
  const options = { applyAtProcessCreation: true, applyAtShellIntegration };
  variables.clear();
  variables.description = `Makes python run ${activation.environment}`;
  variables.prepend("PATH", activation.pathPrefix, options);
  for (const [name, value] of Object.entries(activation.variables)) {
    variables.replace(name, value, options);
  }
}
