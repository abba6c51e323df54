// The environment of each notebook's kernel, from Microsoft's Jupyter extension.

import * as vscode from "vscode";

const JUPYTER = "ms-toolsai.jupyter";

/** Its makers keep this part for the Python extension, and promise nothing. */
interface JupyterApi {
  readonly onDidChangePythonEnvironment?: vscode.Event<vscode.Uri>;
  getPythonEnvironment?(notebook: vscode.Uri): { readonly path: string } | undefined;
}

export class Kernels implements vscode.Disposable {
  private api: JupyterApi | undefined;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changed.event;
  private readonly subscriptions: vscode.Disposable[] = [
    this.changed,
    vscode.workspace.onDidOpenNotebookDocument(() => this.connect()),
    vscode.extensions.onDidChange(() => this.connect()),
  ];

  constructor(private readonly log: vscode.LogOutputChannel) {
    void this.connect();
  }

  /** By the URI of each open notebook. With null, the server reads the notebook's kernelspec. */
  all(): [string, string | null][] {
    return notebooks().map((uri) => [uri.toString(), this.api?.getPythonEnvironment?.(uri)?.path ?? null]);
  }

  private async connect(): Promise<void> {
    if (notebooks().length === 0) {
      return;
    }
    try {
      const api = await vscode.extensions.getExtension<JupyterApi>(JUPYTER)?.activate();
      if (api && !this.api) {
        this.api = api;
        api.onDidChangePythonEnvironment?.(() => this.changed.fire(), undefined, this.subscriptions);
      }
    } catch (error) {
      this.log.warn(`The Jupyter extension did not answer: ${error}`);
    }
    this.changed.fire();
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }
}

function notebooks(): vscode.Uri[] {
  return vscode.workspace.notebookDocuments.map(({ uri }) => uri).filter(({ scheme }) => scheme === "file");
}
