import * as vscode from "vscode";
import { type Progress, progressText } from "./progress";

const CLICK = "torchready.openProgress";

/** The status bar's item for the latest command in a terminal. An outcome stays until it has been clicked. */
export class ProgressItem implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("progress", vscode.StatusBarAlignment.Left, -1);
  private onClick = () => {};
  private readonly command = vscode.commands.registerCommand(CLICK, () => this.onClick());

  constructor() {
    this.item.name = "torchready's progress";
    this.item.command = CLICK;
  }

  show(title: string, progress: Progress, showTerminal: () => void): void {
    const { stage, outcome } = progress;
    const needsUser = outcome ? outcome === "failed" || outcome === "unsolved" : stage === "asking";
    this.set(progressText(title, progress), "Show the terminal", needsUser);
    this.onClick = () => {
      showTerminal();
      if (outcome) {
        this.hide();
      }
    };
  }

  /** For when the terminals that are open would still run the old Python. */
  offerNewTerminal(title: string, progress: Progress, folder: vscode.Uri): void {
    const tooltip = "Terminals that were already open still run the old Python. Click for a new one.";
    this.set(`${progressText(title, progress)}. Open a new terminal`, tooltip, true);
    this.onClick = () => {
      vscode.window.createTerminal({ cwd: folder }).show();
      this.hide();
    };
  }

  hide(): void {
    this.item.hide();
  }

  private set(text: string, tooltip: string, needsUser: boolean): void {
    this.item.text = text;
    this.item.tooltip = tooltip;
    this.item.backgroundColor = needsUser ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    this.item.show();
  }

  dispose(): void {
    this.item.dispose();
    this.command.dispose();
  }
}
