import * as vscode from "vscode";

const SCHEME = "torchready";

/** Read-only editors for the command line's output. */
export class OutputEditors implements vscode.Disposable {
  private readonly texts = new Map<string, string>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
    onDidChange: this.changed.event,
    provideTextDocumentContent: (uri) => this.texts.get(uri.path) ?? "",
  });

  async show(title: string, output: string): Promise<void> {
    const uri = vscode.Uri.from({ scheme: SCHEME, path: title });
    this.texts.set(uri.path, output);
    this.changed.fire(uri);
    await vscode.window.showTextDocument(uri);
  }

  dispose(): void {
    this.provider.dispose();
    this.changed.dispose();
  }
}
