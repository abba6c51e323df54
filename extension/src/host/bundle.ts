import { mkdir } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Invocation } from "../process";
import { mirrorVariables, serverPython } from "../settings";
import { plainMessage } from "../text";
import { findHost, type Host, ISOLATED, type SearchResult } from "./search";

const REMEMBERED = "serverPython";

/** The torchready that ships in the extension, and the Python that runs it. */
export class Bundle {
  private readonly scripts: string;
  private found: Promise<SearchResult> | undefined;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
    private readonly environments: () => Promise<readonly string[]>,
  ) {
    this.scripts = context.asAbsolutePath("python");
  }

  find(): Promise<SearchResult> {
    this.found ??= this.search();
    return this.found;
  }

  /** The next `find` tests the remembered Python again, or with `thoroughly` compares all of them. */
  async forget({ thoroughly }: { thoroughly: boolean }): Promise<void> {
    this.found = undefined;
    if (thoroughly) {
      await this.context.globalState.update(REMEMBERED, undefined);
    }
  }

  /** Loaders search the current folder, so that is an empty one unless a trusted one is given. */
  invocation(host: Host, args: readonly string[], folder?: vscode.Uri): Invocation {
    return {
      program: host.executable,
      args: [...ISOLATED, path.join(this.scripts, "launch.py"), ...args],
      cwd: folder && vscode.workspace.isTrusted ? folder.fsPath : this.context.globalStorageUri.fsPath,
      env: { ...mirrorVariables(), TORCHREADY_EDITOR_COMMANDS: "1" },
    };
  }

  private async search(): Promise<SearchResult> {
    await mkdir(this.context.globalStorageUri.fsPath, { recursive: true });
    const found = await findHost({
      system: { platform: process.platform, home: homedir(), env: process.env },
      scripts: this.scripts,
      setting: serverPython(),
      remembered: this.context.globalState.get(REMEMBERED),
      workspace: vscode.workspace.workspaceFolders?.map((folder) => folder.uri.fsPath) ?? [],
      trusted: vscode.workspace.isTrusted,
      environments: this.environments,
    });
    for (const sentence of found.rejected) {
      this.log.info(`Passed over: ${sentence}`);
    }
    if (found.host) {
      this.log.info(`Running on Python ${found.host.version.join(".")}: ${found.host.executable}`);
      if (!serverPython()) {
        await this.context.globalState.update(REMEMBERED, found.host.executable);
      } else if (found.settingFailed) {
        const text = `torchready.serverPython is ignored: ${found.rejected[0]}`;
        void vscode.window.showWarningMessage(plainMessage(text));
      }
    }
    return found;
  }
}
