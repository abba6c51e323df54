import * as vscode from "vscode";
import { environmentSetting, SECTION } from "../settings";
import { connect, PYTHON, PYTHON_ENVIRONMENTS, type PythonExtension } from "./extensions";
import { interpreterOf, isSameEnvironment } from "./onDisk";
import { Selections } from "./selections";

export interface Selection {
  readonly environment: string;
  /** Undefined where our own setting names it. */
  readonly extension: PythonExtension | undefined;
}

/** The environment that the user has selected for each folder. With none, the server looks for one. */
export class Environments implements vscode.Disposable {
  private readonly extensions = new Map<string, PythonExtension>();
  private readonly selections = new Map<string, Selections>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable[] = [this.changed];
  private connecting: Promise<unknown> | undefined;

  constructor(private readonly log: vscode.LogOutputChannel) {}

  /** This activates the Python extensions. Nothing waits for them: their answers arrive as changes. */
  follow(): void {
    if (this.connecting) {
      return;
    }
    this.connectAll();
    this.subscriptions.push(
      vscode.extensions.onDidChange(() => this.connectAll()),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.askAll()),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration(`${SECTION}.environment`)) {
          this.changed.fire();
        }
      }),
    );
  }

  of(folder: vscode.Uri): Selection | undefined {
    const environment = environmentSetting(folder);
    if (environment) {
      return { environment, extension: undefined };
    }
    // The older extension runs the user's code, and defers to the newer one only under this setting.
    const defers = vscode.workspace.getConfiguration("python").get("useEnvironmentsExtension") === true;
    const preference = defers ? [PYTHON_ENVIRONMENTS, PYTHON] : [PYTHON, PYTHON_ENVIRONMENTS];
    const current = this.selections.get(folder.toString())?.current(preference);
    return current && { environment: current.environment, extension: this.extensions.get(current.extension) };
  }

  /** Where both extensions run, the older one leaves terminals to the newer. */
  ofActivatingExtension(folder: vscode.Uri): Selection | undefined {
    const id = this.extensions.has(PYTHON_ENVIRONMENTS) ? PYTHON_ENVIRONMENTS : PYTHON;
    const environment = this.selections.get(folder.toString())?.of(id);
    return environment ? { environment, extension: this.extensions.get(id) } : undefined;
  }

  /** Selects an environment in each Python extension whose present choice `mayReplace` gives up. */
  async selectInExtensions(
    folder: vscode.Uri,
    environment: string,
    mayReplace: (selected: string) => Promise<boolean> = async () => true,
  ): Promise<void> {
    await this.connecting;
    const interpreter = (await interpreterOf(environment)) ?? environment;
    for (const [id, extension] of this.extensions) {
      const selected = await extension.selected(folder);
      if (!selected || (!(await isSameEnvironment(selected, environment)) && (await mayReplace(selected)))) {
        await extension.select(folder, interpreter);
        await this.ask(id, extension);
      }
    }
  }

  /** Resolves once the Python extensions that are installed have given their first answers. */
  async connected(): Promise<void> {
    await this.connecting;
  }

  /** Every environment that the Python extensions have found. */
  async known(): Promise<string[]> {
    await this.connecting;
    const lists = [...this.extensions.values()].map((one) => one.known().catch((error) => this.failed(error)));
    return [...new Set((await Promise.all(lists)).flatMap((list) => list ?? []))];
  }

  private connectAll(): void {
    const missing = [PYTHON, PYTHON_ENVIRONMENTS].filter((id) => !this.extensions.has(id));
    this.connecting = Promise.all(missing.map((id) => this.connect(id).catch((error) => this.failed(error))));
  }

  private async connect(id: string): Promise<void> {
    const extension = await connect(id);
    if (extension && !this.extensions.has(id)) {
      this.extensions.set(id, extension);
      this.subscriptions.push(extension.onDidSelect(() => this.ask(id, extension)));
      await this.ask(id, extension);
    }
  }

  private async askAll(): Promise<void> {
    this.changed.fire();
    await Promise.all([...this.extensions].map(([id, extension]) => this.ask(id, extension)));
  }

  private async ask(id: string, extension: PythonExtension): Promise<void> {
    for (const { uri } of vscode.workspace.workspaceFolders ?? []) {
      const selections = this.selections.get(uri.toString()) ?? new Selections();
      this.selections.set(uri.toString(), selections);
      selections.note(id, await extension.selected(uri).catch((error) => this.failed(error)));
    }
    this.changed.fire();
  }

  private failed(error: unknown): undefined {
    this.log.warn(`A Python extension did not answer: ${error}`);
    return undefined;
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }
}
