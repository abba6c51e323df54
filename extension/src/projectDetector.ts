import * as vscode from "vscode";
import { type Detection, detectProject, isPythonFile, TORCH } from "./detectProject";
import { SYNCED_FILES } from "./files";

/**
 * What the workspace looks like before the server has spoken. This keeps the server from starting in projects of other
 * languages, and "checking" or "no Python" from showing in projects that have no torch.
 */
export class ProjectDetector implements vscode.Disposable {
  mentionsTorch = false;
  private isPython = false;
  private readonly detected = new vscode.EventEmitter<void>();
  readonly onDidDetect = this.detected.event;
  private readonly subscriptions = vscode.Disposable.from(
    this.detected,
    vscode.workspace.onDidOpenTextDocument((document) => this.scanDocument(document)),
    vscode.workspace.onDidSaveTextDocument((document) => this.scanDocument(document)),
    vscode.workspace.onDidChangeWorkspaceFolders(() => this.scanWorkspace()),
  );

  async scanWorkspace(): Promise<void> {
    for (const document of vscode.workspace.textDocuments) {
      this.scanDocument(document);
    }
    for (const folder of vscode.workspace.workspaceFolders ?? []) {
      for await (const detection of detectProject(folder.uri.fsPath)) {
        this.note(detection);
        if (this.mentionsTorch) {
          return;
        }
      }
    }
  }

  private scanDocument(document: vscode.TextDocument): void {
    const isPython = document.languageId === "python" || isPythonFile(document.uri.fsPath);
    if (!this.mentionsTorch && (isPython || vscode.languages.match(SYNCED_FILES, document) > 0)) {
      this.note({ isPython, mentionsTorch: TORCH.test(document.getText()) });
    }
  }

  private note({ isPython, mentionsTorch }: Detection): void {
    if ((isPython && !this.isPython) || (mentionsTorch && !this.mentionsTorch)) {
      this.isPython ||= isPython;
      this.mentionsTorch ||= mentionsTorch;
      this.detected.fire();
    }
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}
