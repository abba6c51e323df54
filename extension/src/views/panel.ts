import * as vscode from "vscode";
import { plainMessage } from "../text";
import { type PageElement, type PageUpdate, type Press, pressed, withoutPresses } from "./nodes";

/** An editor tab that shows a page and carries out its buttons. It is made when it is first needed. */
export class Panel implements vscode.Disposable {
  private panel: vscode.WebviewPanel | undefined;
  private page: readonly PageElement[] = [];
  private readonly files: vscode.Uri;
  private readonly shown = new vscode.EventEmitter<void>();
  /** The page has loaded, as it does again each time that its tab comes to the front. */
  readonly onDidShow = this.shown.event;

  constructor(
    private readonly extension: vscode.Uri,
    readonly viewType: string,
    private readonly title: string,
    private readonly onOwnPress: (press: Press) => Promise<void> = async () => {},
  ) {
    this.files = vscode.Uri.joinPath(extension, "webview");
  }

  get isVisible(): boolean {
    return this.panel?.visible ?? false;
  }

  /** It opens beside a file that is being edited, so that both stay in view. */
  reveal(): void {
    if (this.panel) {
      this.panel.reveal();
      return;
    }
    const { Beside, Active } = vscode.ViewColumn;
    const column = vscode.window.activeTextEditor || vscode.window.activeNotebookEditor ? Beside : Active;
    this.adopt(vscode.window.createWebviewPanel(this.viewType, this.title, column, { enableFindWidget: true }));
  }

  adopt(panel: vscode.WebviewPanel): void {
    this.panel?.dispose();
    this.panel = panel;
    panel.iconPath = vscode.Uri.joinPath(this.extension, "icon.png");
    panel.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [this.files] };
    panel.webview.onDidReceiveMessage((message) => this.receive(message));
    panel.onDidDispose(() => {
      this.panel = undefined;
      this.page = [];
    });
    panel.webview.html = this.html(panel.webview);
  }

  show(page: readonly PageElement[], focus?: string): void {
    this.page = page;
    const update: PageUpdate = { blocks: page.map(withoutPresses), focus };
    void this.panel?.webview.postMessage(update);
  }

  /** Opens a document where it does not cover the page. */
  async openBeside(uri: vscode.Uri, options: vscode.TextDocumentShowOptions): Promise<void> {
    const columns = vscode.window.tabGroups.all.map((group) => group.viewColumn);
    const showing = vscode.window.visibleTextEditors.find((editor) => `${editor.document.uri}` === `${uri}`);
    const other = columns.find((column) => column !== this.panel?.viewColumn);
    const viewColumn = showing?.viewColumn ?? other ?? vscode.ViewColumn.Beside;
    await vscode.commands.executeCommand("vscode.open", uri, { ...options, viewColumn });
  }

  dispose(): void {
    this.panel?.dispose();
    this.shown.dispose();
  }

  private async receive(message: unknown): Promise<void> {
    if (message === "loaded") {
      this.show(this.page);
      this.shown.fire();
      return;
    }
    const press = pressed(message, this.page);
    try {
      await (press && this.carryOut(press));
    } catch (error) {
      void vscode.window.showErrorMessage(
        plainMessage(`torchready: ${error instanceof Error ? error.message : error}`),
      );
    }
  }

  private async carryOut(press: Press): Promise<void> {
    if (press.kind === "command") {
      await vscode.commands.executeCommand(`torchready.${press.command}`, ...press.arguments);
    } else if (press.kind === "line") {
      const { uri, line, character } = press.line;
      await this.openBeside(vscode.Uri.parse(uri), { selection: new vscode.Range(line, character, line, character) });
    } else if (press.kind === "address") {
      await vscode.env.openExternal(vscode.Uri.parse(press.address));
    } else if (press.kind === "copy") {
      await vscode.env.clipboard.writeText(press.text);
      vscode.window.setStatusBarMessage("Copied to the clipboard.", 3000);
    } else {
      await this.onOwnPress(press);
    }
  }

  /** The same for every page. Content arrives later, as data. */
  private html(webview: vscode.Webview): string {
    const [style, script] = ["page.css", "page.js"].map((name) =>
      webview.asWebviewUri(vscode.Uri.joinPath(this.files, name)),
    );
    const policy = `default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}`;
    return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${this.title}</title>
<link rel="stylesheet" href="${style}">
</head>
<body><main></main><div role="status" class="spoken"></div><script src="${script}"></script></body>
</html>`;
  }
}
