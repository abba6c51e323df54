// Microsoft's two Python extensions behind one interface. Either may be missing, disabled or slow.

import * as path from "node:path";
import * as vscode from "vscode";

export interface PythonExtension {
  readonly name: string;
  /** A broken environment is kept, since that is a finding. */
  selected(folder: vscode.Uri): Promise<string | undefined>;
  select(folder: vscode.Uri, interpreter: string): Promise<void>;
  known(): Promise<string[]>;
  readonly onDidSelect: vscode.Event<unknown>;
}

export const PYTHON = "ms-python.python";
export const PYTHON_ENVIRONMENTS = "ms-python.vscode-python-envs";

interface PythonApi {
  readonly environments: {
    readonly known: readonly { readonly path: string }[];
    readonly onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
    getActiveEnvironmentPath(folder: vscode.Uri): { readonly path: string };
    updateActiveEnvironmentPath(interpreter: string, folder: vscode.Uri): Promise<void>;
  };
}

interface Environment {
  readonly environmentPath: vscode.Uri;
}

interface EnvironmentsApi {
  readonly onDidChangeEnvironment: vscode.Event<unknown>;
  getEnvironment(folder: vscode.Uri): Promise<Environment | undefined>;
  getEnvironments(scope: "all"): Promise<Environment[]>;
  resolveEnvironment(interpreter: vscode.Uri): Promise<Environment | undefined>;
  setEnvironment(folder: vscode.Uri, environment: Environment): Promise<void>;
}

function fromPython({ environments }: PythonApi): PythonExtension {
  return {
    name: "the Python extension",
    async selected(folder) {
      // With nothing chosen it answers "python".
      const chosen = environments.getActiveEnvironmentPath(folder).path;
      return path.basename(chosen) === chosen ? undefined : path.resolve(folder.fsPath, chosen);
    },
    select: (folder, interpreter) => environments.updateActiveEnvironmentPath(interpreter, folder),
    known: async () => environments.known.map((environment) => environment.path),
    onDidSelect: (listener) => environments.onDidChangeActiveEnvironmentPath(listener),
  };
}

function fromEnvironments(api: EnvironmentsApi): PythonExtension {
  return {
    name: "the Python Environments extension",
    selected: async (folder) => (await api.getEnvironment(folder))?.environmentPath.fsPath,
    async select(folder, interpreter) {
      const environment = await api.resolveEnvironment(vscode.Uri.file(interpreter));
      if (!environment) {
        throw new Error(`The Python Environments extension does not recognise ${interpreter}, so it is not selected.`);
      }
      await api.setEnvironment(folder, environment);
    },
    known: async () => (await api.getEnvironments("all")).map((environment) => environment.environmentPath.fsPath),
    onDidSelect: (listener) => api.onDidChangeEnvironment(listener),
  };
}

export async function connect(id: string): Promise<PythonExtension | undefined> {
  // The newer one exports nothing when python.useEnvironmentsExtension is false.
  const api = await vscode.extensions.getExtension(id)?.activate();
  return api ? (id === PYTHON ? fromPython(api) : fromEnvironments(api)) : undefined;
}
