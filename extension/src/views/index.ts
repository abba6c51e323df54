import * as vscode from "vscode";
import type { Server } from "../server";
import { Panel } from "./panel";
import { ReportView } from "./reportView";

/** The extension's rendered tabs. */
export class Views implements vscode.Disposable {
  readonly report: ReportView;
  readonly explanation: Panel;
  readonly buildSteps: Panel;

  constructor(extension: vscode.Uri, server: Server) {
    this.report = new ReportView(extension, server);
    this.explanation = new Panel(extension, "torchready.explanation", "torchready explanation");
    this.buildSteps = new Panel(extension, "torchready.buildSteps", "torchready build steps");
  }

  dispose(): void {
    vscode.Disposable.from(this.report, this.explanation, this.buildSteps).dispose();
  }
}
