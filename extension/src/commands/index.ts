import * as vscode from "vscode";
import { plainMessage } from "../text";
import { showActions } from "./actions";
import { checkOnline } from "./checkOnline";
import { chooseServerPython, selectEnvironment, useInTerminals } from "./configure";
import { explainError, explainTerminalError } from "./explainError";
import { fixInstall } from "./fixInstall";
import { goToProblem } from "./goToProblem";
import { copyMachineFile, showReport } from "./readOnly";
import { showBuildSteps, updateMatrix, verifyGpu } from "./runPrograms";
import type { Services } from "./services";

/** The argument, where it is a string, is a folder's URI. A quick-fix may also name one of its environments. */
type Handler = (services: Services, argument: unknown, environment?: unknown) => unknown;

/** In a workspace that did not look like Python, the first command is what starts the server. */
function withServer(handler: Handler): Handler {
  return async (services, argument, environment) => {
    await services.server.ensureStarted();
    await handler(services, argument, environment);
  };
}

const HANDLERS: Record<string, Handler> = {
  fixInstall: withServer(fixInstall),
  verifyGpu: withServer(verifyGpu),
  showReport: withServer(showReport),
  showBuildSteps: withServer(showBuildSteps),
  selectEnvironment: withServer(selectEnvironment),
  useInTerminals,
  explainError: withServer(explainError),
  explainTerminalError: withServer(explainTerminalError),
  copyMachineFile: withServer(copyMachineFile),
  updateMatrix: withServer(updateMatrix),
  checkAgain: withServer(({ server }) => server.refresh()),
  checkOnline: withServer(checkOnline),
  chooseServerPython,
  showActions,
  goToProblem,
  restartServer: ({ server }) => server.restart(),
  showLog: ({ log }) => log.show(),
};

export function registerCommands(services: Services): vscode.Disposable[] {
  return Object.entries(HANDLERS).map(([name, handler]) =>
    vscode.commands.registerCommand(`torchready.${name}`, async (argument: unknown, environment: unknown) => {
      try {
        await handler(services, argument, environment);
      } catch (error) {
        const text = error instanceof Error ? error.message : String(error);
        services.log.error(`${name}: ${text}`);
        void vscode.window.showErrorMessage(plainMessage(`torchready: ${text}`));
      }
    }),
  );
}
