import type * as vscode from "vscode";
import type { Bundle } from "../host/bundle";
import type { Environments } from "../python/environments";
import type { Terminals } from "../python/terminals";
import type { Server } from "../server";
import type { Views } from "../views";
import type { Tasks } from "./tasks";

/** What commands work with. */
export interface Services {
  readonly bundle: Bundle;
  readonly server: Server;
  readonly environments: Environments;
  readonly terminals: Terminals;
  readonly tasks: Tasks;
  readonly views: Views;
  readonly log: vscode.LogOutputChannel;
}
