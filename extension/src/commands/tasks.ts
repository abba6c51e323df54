import { unwatchFile, watchFile } from "node:fs";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Invocation } from "../process";
import { isOurTask } from "../python/terminals";
import { PROGRESS_VARIABLE, type Progress, readProgress } from "./progress";
import { ProgressItem } from "./progressItem";

const TYPE = "torchready";
const POLL_MILLISECONDS = 200;

/** Runs commands in a terminal, as processes, so that no shell reads their arguments. */
export class Tasks implements vscode.Disposable {
  readonly item = new ProgressItem();
  /** The titles of what is running, by folder. */
  private readonly running = new Map<string, string>();
  // To open a terminal is to have moved on from the last outcome.
  private readonly subscriptions = vscode.Disposable.from(
    this.item,
    vscode.window.onDidOpenTerminal((terminal) => isOurTask(terminal) || this.hideOutcome()),
  );

  /** Resolves when the process has ended. One folder runs one at a time, since they share its environment. */
  async run(title: string, call: Invocation, folder?: vscode.Uri): Promise<Progress> {
    const place = folder?.toString() ?? "";
    const other = this.running.get(place);
    if (other) {
      showTerminal(other);
      throw new Error(`"${other}" is still running in the terminal.`);
    }
    this.running.set(place, title);
    const show = (progress: Progress) => this.item.show(title, progress, () => showTerminal(title));
    try {
      const progress = await following(show, (file) =>
        execute(title, { ...call, env: { ...call.env, [PROGRESS_VARIABLE]: file } }, folder),
      );
      show(progress);
      return progress;
    } catch (error) {
      this.item.hide();
      throw error;
    } finally {
      this.running.delete(place);
    }
  }

  private hideOutcome(): void {
    if (this.running.size === 0) {
      this.item.hide();
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}

function showTerminal(title: string): void {
  vscode.window.terminals.findLast((terminal) => terminal.name.includes(title))?.show();
}

/** Gives `work` a progress file, and follows it. A process that ends with no outcome has had its terminal closed. */
async function following(show: (progress: Progress) => void, work: (file: string) => Promise<void>): Promise<Progress> {
  const folder = await mkdtemp(path.join(tmpdir(), "torchready-"));
  const file = path.join(folder, "progress.jsonl");
  const read = async () => readProgress(await readFile(file, "utf8").catch(() => ""));
  let shown = Promise.resolve(show(readProgress("")));
  watchFile(file, { interval: POLL_MILLISECONDS }, () => {
    shown = shown.then(read).then((progress) => (progress.outcome ? undefined : show(progress)));
  });
  try {
    await work(file);
    return { outcome: "interrupted", ...(await read()) };
  } finally {
    unwatchFile(file);
    await shown;
    await rm(folder, { recursive: true, force: true });
  }
}

async function execute(title: string, { program, args, cwd, env }: Invocation, folder?: vscode.Uri): Promise<void> {
  const place = folder?.toString() ?? "";
  const scope = (folder && vscode.workspace.getWorkspaceFolder(folder)) ?? vscode.TaskScope.Workspace;
  const process = new vscode.ProcessExecution(program, [...args], { cwd, env: { ...env } });
  const task = new vscode.Task({ type: TYPE, title, folder: place }, scope, title, TYPE, process, []);
  // With the focus in the terminal, Enter answers the question there.
  task.presentationOptions = { focus: true, clear: true, echo: false, showReuseMessage: false };
  let listener: vscode.Disposable | undefined;
  try {
    await new Promise<void>((resolve, reject) => {
      listener = vscode.tasks.onDidEndTask(({ execution }) => {
        const { type, folder } = execution.task.definition;
        if (type === TYPE && folder === place) {
          resolve();
        }
      });
      vscode.tasks.executeTask(task).then(undefined, reject);
    });
  } finally {
    listener?.dispose();
  }
}
