import { type ChildProcess, spawn } from "node:child_process";
import * as vscode from "vscode";
import { ExecuteCommandRequest } from "vscode-languageclient/node";
import { Client } from "./client";
import { CrashCounter } from "./crashCounter";
import type { Health } from "./health";
import type { Bundle } from "./host/bundle";
import type { Host } from "./host/search";
import {
  ASK_INDEX,
  REFRESH,
  REPORT_OUTDATED,
  SET_ENVIRONMENT,
  SET_FOCUS,
  SET_KERNEL,
  STATUS,
  type Status,
} from "./protocol";
import type { Environments } from "./python/environments";
import type { Kernels } from "./python/kernels";

const START_SECONDS = 90;

interface Run {
  readonly child: ChildProcess;
  readonly client: Client;
  /** What the server has been told, by folder URI. */
  environments: Record<string, string | null>;
}

/** Keeps one language server running, and holds the last thing it said about each folder. */
export class Server {
  health: Health = { kind: "idle" };
  /** By the folder's path, since the two sides may spell a URI differently. */
  readonly statuses = new Map<string, Status>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly outdated = new vscode.EventEmitter<void>();
  readonly onDidOutdateReport = this.outdated.event;
  private readonly crashes = new CrashCounter();
  private run: Run | undefined;
  private queue: Promise<void> = Promise.resolve();
  private restartIsQueued = false;
  private focus: vscode.Uri | undefined;

  constructor(
    private readonly bundle: Bundle,
    private readonly environments: Environments,
    private readonly kernels: Kernels,
    private readonly log: vscode.LogOutputChannel,
  ) {}

  /** Resolves once the server runs, or has failed to. */
  ensureStarted(): Promise<void> {
    return this.health.kind === "idle" ? this.queueRestart() : this.queue;
  }

  async restart(): Promise<void> {
    this.crashes.reset();
    await this.bundle.forget({ thoroughly: true });
    await this.queueRestart();
  }

  stop(): Promise<void> {
    this.queue = this.queue.then(() => this.end());
    return this.queue;
  }

  /** Probes the driver and reads everything again. */
  async refresh(): Promise<void> {
    await this.queue;
    await this.run?.client
      .sendRequest(ExecuteCommandRequest.type, { command: REFRESH, arguments: [] })
      .catch((error) => this.log.warn(`The server did not refresh: ${error}`));
  }

  /** Has the server ask the package index about a folder's packages. It shows the progress and the outcome itself. */
  async askIndex(place: vscode.Uri): Promise<void> {
    await this.request(ExecuteCommandRequest.method, { command: ASK_INDEX, arguments: [`${place}`] });
  }

  async request<Answer>(method: string, params: object): Promise<Answer> {
    await this.queue;
    if (!this.run) {
      throw new Error("The server is not running. The log says why.");
    }
    return this.run.client.sendRequest(method, params);
  }

  sendEnvironments(): void {
    const run = this.run;
    if (run?.client.isRunning()) {
      const selected = this.selectedEnvironments();
      for (const [folder, env] of Object.entries(selected)) {
        if (env !== (run.environments[folder] ?? null)) {
          this.log.info(`The environment of ${folder} is now ${env ?? "left to the server"}`);
          this.notify(SET_ENVIRONMENT, { folder, env });
        }
      }
      run.environments = { ...run.environments, ...selected };
    }
  }

  /** The statuses then describe that file's sub-project or kernel. The server passes over what it knows already. */
  sendFocus(file: vscode.Uri | undefined): void {
    this.focus = file;
    this.notify(SET_FOCUS, { uri: file?.toString() ?? null });
  }

  sendKernels(): void {
    for (const [notebook, env] of this.kernels.all()) {
      this.notify(SET_KERNEL, { notebook, env });
    }
  }

  private notify(method: string, params: object): void {
    if (this.run?.client.isRunning()) {
      this.run.client.sendNotification(method, params).catch((error) => this.log.warn(`${error}`));
    }
  }

  forgetFolders(folders: readonly vscode.WorkspaceFolder[]): void {
    for (const folder of folders) {
      this.statuses.delete(folder.uri.fsPath);
    }
    this.changed.fire();
  }

  private selectedEnvironments(): Record<string, string | null> {
    const uris = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri);
    return Object.fromEntries(uris.map((uri) => [uri.toString(), this.environments.of(uri)?.environment ?? null]));
  }

  /** Requests that arrive while one is waiting share it. */
  private queueRestart(): Promise<void> {
    if (!this.restartIsQueued) {
      this.restartIsQueued = true;
      this.setHealth({ kind: "starting" });
      this.queue = this.queue
        .then(async () => {
          this.restartIsQueued = false;
          await this.end();
          await this.begin();
        })
        .catch((error) => this.giveUp(`It could not be started: ${error}`));
    }
    return this.queue;
  }

  private async begin(): Promise<void> {
    this.statuses.clear();
    this.setHealth({ kind: "starting" });
    this.environments.follow();
    const { host, rejected } = await this.bundle.find();
    if (!host) {
      this.log.error("No Python was found for the server to run on.");
      this.setHealth({ kind: "no-python", rejected });
      return;
    }
    const { run, ended } = this.launch(host);
    const deadline = setTimeout(() => run.child.kill("SIGKILL"), START_SECONDS * 1000);
    // If the handshake fails, the end of the process is what gets reported.
    await Promise.race([run.client.start().catch(() => run.child.kill("SIGKILL")), ended]);
    clearTimeout(deadline);
    if (this.run === run && run.client.isRunning()) {
      this.setHealth({ kind: "running" });
      this.sendEnvironments();
      this.sendKernels();
      this.sendFocus(this.focus);
    }
  }

  private launch(host: Host): { run: Run; ended: Promise<void> } {
    const { program, args, cwd, env } = this.bundle.invocation(host, ["server"]);
    const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, windowsHide: true });
    const environments = this.selectedEnvironments();
    const run = { child, environments, client: new Client(child, environments, this.log) };
    this.run = run;
    run.client.onNotification(STATUS, (status: Status) => {
      this.statuses.set(vscode.Uri.parse(status.folder).fsPath, status);
      this.changed.fire();
    });
    run.client.onNotification(REPORT_OUTDATED, () => this.outdated.fire());
    let lastErrorLine = "";
    child.stderr.on("data", (chunk) => {
      lastErrorLine = String(chunk).trim().split("\n").at(-1) || lastErrorLine;
    });
    const ended = new Promise<string>((resolve) => {
      child.on("error", (error) => resolve(error.message));
      child.on("close", (code, signal) =>
        resolve(signal ?? `exit code ${code}${lastErrorLine && `, ${lastErrorLine}`}`),
      );
    });
    return { run, ended: ended.then((cause) => this.afterEnd(run, cause)) };
  }

  private async afterEnd(run: Run, cause: string): Promise<void> {
    if (this.run !== run) {
      return;
    }
    this.run = undefined;
    this.log.warn(`The server ended unasked (${cause}).`);
    await this.bundle.forget({ thoroughly: false });
    if (this.crashes.allowsRestart(Date.now())) {
      void this.queueRestart();
    } else {
      this.giveUp(`It keeps ending (${cause}).`);
    }
  }

  private async end(): Promise<void> {
    const run = this.run;
    this.run = undefined;
    await run?.client.dispose().catch((error) => this.log.warn(`The server did not shut down: ${error}`));
    run?.child.kill("SIGKILL");
  }

  private giveUp(reason: string): void {
    this.log.error(`The server has stopped. ${reason}`);
    this.setHealth({ kind: "stopped", reason });
  }

  private setHealth(health: Health): void {
    this.health = health;
    this.changed.fire();
  }
}
