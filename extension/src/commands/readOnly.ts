// The commands that only read. They work in an untrusted workspace too.

import * as vscode from "vscode";
import { commandFolder, focusedFolder } from "../focus";
import { outputOf } from "./commandLine";
import type { Services } from "./services";

export async function showReport({ server, views }: Services, argument: unknown): Promise<void> {
  const folder = await commandFolder(server, argument);
  if (folder) {
    views.report.open(folder);
  }
}

export async function copyMachineFile(services: Services): Promise<void> {
  await vscode.env.clipboard.writeText(await outputOf(services, ["machine"], focusedFolder(services.server)));
  vscode.window.setStatusBarMessage("The machine file is on the clipboard.", 5000);
}
