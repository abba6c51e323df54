import type { ChildProcess } from "node:child_process";
import * as vscode from "vscode";
import { CloseAction, ErrorAction, LanguageClient, type Middleware } from "vscode-languageclient/node";
import { provideCompletionItem } from "./completion";
import { SYNCED_FILES } from "./files";
import { withVersionChecks } from "./fixes";
import { withRuleLinks } from "./manual";
import { SHOW_COMMAND, SHOW_DESCRIPTION } from "./protocol";
import { machineFile } from "./settings";
import { plainMessage } from "./text";

const LONGEST_DOCUMENT = 4_000_000;

/** The language client for one run of the server. */
export class Client extends LanguageClient {
  constructor(child: ChildProcess, environments: Record<string, string | null>, log: vscode.LogOutputChannel) {
    super("torchready", "torchready", async () => child, {
      documentSelector: [
        ...SYNCED_FILES,
        { scheme: "file", language: "pip-requirements" },
        { notebook: { scheme: "file" }, language: "python" },
      ],
      initializationOptions: {
        machine: machineFile(),
        environments,
        trusted: vscode.workspace.isTrusted,
        editorCommands: true,
      },
      outputChannel: log,
      middleware: {
        ...withoutDataFiles(),
        executeCommand,
        provideCompletionItem,
        handleDiagnostics: withRuleLinks,
        sendRequest: withVersionChecks,
      },
      // Whoever started the process watches it, and starts another.
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue, handled: true }),
        closed: () => ({ action: CloseAction.DoNotRestart, handled: true, message: "The connection has closed." }),
      },
    });
  }

  /** The status bar shows failures, so they get no pop-up. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

/** A data set in a .txt file would be sent whole on every keystroke. */
function withoutDataFiles(): Middleware {
  const skipped = new WeakSet<vscode.TextDocument>();
  return {
    async didOpen(document, next) {
      if (document.offsetAt(new vscode.Position(document.lineCount, 0)) > LONGEST_DOCUMENT) {
        skipped.add(document);
      } else {
        await next(document);
      }
    },
    didChange: async (event, next) => (skipped.has(event.document) ? undefined : next(event)),
    didSave: async (document, next) => (skipped.has(document) ? undefined : next(document)),
    didClose: async (document, next) => (skipped.delete(document) ? undefined : next(document)),
  };
}

/** A fix that is a command to run is of most use on the clipboard. */
const executeCommand: Middleware["executeCommand"] = async (command, args, next) => {
  if (command === SHOW_DESCRIPTION) {
    // Without a button, VS Code cuts a notification to one line.
    return void vscode.window.showInformationMessage(plainMessage(String(args[0])), "OK");
  }
  if (command !== SHOW_COMMAND) {
    return next(command, args);
  }
  const text = String(args[0]);
  if (await vscode.window.showInformationMessage(plainMessage(`Run: ${text}`), "Copy")) {
    await vscode.env.clipboard.writeText(text);
  }
};
