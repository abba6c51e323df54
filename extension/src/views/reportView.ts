import * as path from "node:path";
import * as vscode from "vscode";
import type { CodeAction } from "vscode-languageclient/node";
import { applyAction } from "../fixes";
import { activeFolder, focusedFolder } from "../focus";
import { FINDING_ACTIONS, REPORT } from "../protocol";
import type { Server } from "../server";
import type { Report } from "./documents";
import type { PageElement, Press } from "./nodes";
import { Panel } from "./panel";
import { commandButton } from "./parts";
import { messagePage, reportPage } from "./reportPage";

const FINDINGS_AT_A_TIME = 20;
const PAUSE_MILLISECONDS = 100;

/** The report's tab. It follows the server and the folder being edited, and asks for nothing while it is hidden. */
export class ReportView implements vscode.Disposable {
  private readonly panel: Panel;
  private readonly subscriptions: vscode.Disposable;
  private folder: vscode.Uri | undefined;
  private report: Report | undefined;
  private actions = new Map<string, CodeAction[]>();
  private limit = FINDINGS_AT_A_TIME;
  private showsAllReleases = false;
  private isFixing = false;
  private timer: NodeJS.Timeout | undefined;
  /** Counts the loads, so that one gives way to a later one. */
  private turn = 0;

  constructor(
    extension: vscode.Uri,
    private readonly server: Server,
  ) {
    this.panel = new Panel(extension, "torchready.report", "torchready report", (press) => this.carryOut(press));
    const followEditor = () => this.follow(activeFolder(server));
    this.subscriptions = vscode.Disposable.from(
      this.panel,
      this.panel.onDidShow(() => this.loadSoon()),
      server.onDidChange(() => this.loadSoon()),
      server.onDidOutdateReport(() => this.loadSoon()),
      vscode.window.onDidChangeActiveTextEditor(followEditor),
      vscode.window.onDidChangeActiveNotebookEditor(followEditor),
      vscode.window.registerWebviewPanelSerializer(this.panel.viewType, {
        deserializeWebviewPanel: async (panel) => {
          this.panel.adopt(panel);
          void server.ensureStarted();
        },
      }),
    );
  }

  open(folder: vscode.Uri): void {
    this.follow(folder);
    this.panel.reveal();
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.subscriptions.dispose();
  }

  private follow(folder: vscode.Uri | undefined): void {
    if (folder && folder.fsPath !== this.folder?.fsPath) {
      this.setFolder(folder);
      this.loadSoon();
    }
  }

  private setFolder(folder: vscode.Uri | undefined): void {
    this.folder = folder;
    this.report = undefined;
    this.limit = FINDINGS_AT_A_TIME;
  }

  private loadSoon(): void {
    this.turn += 1;
    clearTimeout(this.timer);
    if (this.panel.isVisible) {
      this.timer = setTimeout(() => this.load(), PAUSE_MILLISECONDS);
    }
  }

  private async load(): Promise<void> {
    const turn = ++this.turn;
    const { folder: last, server } = this;
    if (!last || !(vscode.workspace.getWorkspaceFolder(last) || server.statuses.has(last.fsPath))) {
      this.setFolder(focusedFolder(server));
    }
    if (!this.folder || server.health.kind !== "running") {
      this.render();
      return;
    }
    try {
      await this.loadFrom(this.folder, () => turn === this.turn);
    } catch (error) {
      if (turn === this.turn) {
        const text = `The report could not be made: ${error instanceof Error ? error.message : error}`;
        this.panel.show(messagePage("error", "Check failed", text, ...waysToRecover()));
      }
    }
  }

  /** The report is shown at once. Fixes take longer, and follow one finding at a time. */
  private async loadFrom(folder: vscode.Uri, isWanted: () => boolean): Promise<void> {
    const report = await this.server.request<Report | null>(REPORT, { folder: `${folder}`, limit: this.limit });
    if (!isWanted()) {
      return;
    }
    const ids = report?.findings.map((finding) => finding.id) ?? [];
    const hasGrown = this.report && this.report.finding_count === report?.finding_count;
    const firstAdded = hasGrown ? ids[this.report?.findings.length ?? 0] : undefined;
    this.report = report ?? undefined;
    this.actions = new Map([...this.actions].filter(([id]) => ids.includes(id)));
    this.render(firstAdded);
    // Those that have no buttons yet come first.
    for (const id of ids.toSorted((one, other) => Number(this.actions.has(one)) - Number(this.actions.has(other)))) {
      const actions = await this.actionsOf(id);
      if (!isWanted()) {
        return;
      }
      this.actions.set(id, actions);
      this.render();
    }
  }

  private actionsOf(finding: string): Promise<CodeAction[]> {
    return this.server.request(FINDING_ACTIONS, { folder: `${this.folder}`, finding });
  }

  private render(focus?: string): void {
    this.panel.show(this.page(), focus);
  }

  private page(): PageElement[] {
    const { folder, report, actions, showsAllReleases } = this;
    const { health } = this.server;
    if (health.kind === "stopped") {
      return messagePage("error", "The server has stopped", health.reason, ...waysToRecover());
    }
    if (health.kind === "no-python") {
      const choose = commandButton("secondary", "Choose Python for the Server", "chooseServerPython");
      return messagePage(
        "error",
        "No Python for the server",
        "The log lists what was tried.",
        ...waysToRecover(),
        choose,
      );
    }
    if (!folder) {
      return messagePage("none", "No project", "Open a project's folder to see its report.");
    }
    if (!report) {
      return messagePage("none", "Checking…", "Reading the project and asking the driver.");
    }
    return reportPage({
      report,
      actions,
      showsAllReleases,
      folder: `${folder}`,
      folderName: vscode.workspace.getWorkspaceFolder(folder)?.name ?? path.basename(folder.fsPath),
      isRestarting: health.kind !== "running",
      trusted: vscode.workspace.isTrusted,
    });
  }

  private async carryOut(press: Press): Promise<void> {
    if (press.kind === "fix") {
      await this.fix(press.finding, press.title);
    } else if (press.kind === "more" && press.list === "findings") {
      this.limit += FINDINGS_AT_A_TIME;
      await this.load();
    } else {
      this.showsAllReleases = true;
      this.render("releases");
    }
  }

  /** The edit is worked out again, for the texts as they are now. A second press meanwhile does nothing. */
  private async fix(finding: string, title: string): Promise<void> {
    if (this.isFixing) {
      return;
    }
    this.isFixing = true;
    try {
      const action = (await this.actionsOf(finding)).find((one) => one.title === title);
      if (!action) {
        this.loadSoon();
        throw new Error("The project has changed, and this fix is no longer offered.");
      }
      const [edited] = await applyAction(action);
      // In view, the change can be read and undone.
      await (edited && this.panel.openBeside(edited, { preserveFocus: true }));
    } finally {
      this.isFixing = false;
    }
  }
}

function waysToRecover(): PageElement[] {
  return [
    commandButton("primary", "Restart Server", "restartServer"),
    commandButton("secondary", "Show Log", "showLog"),
  ];
}
