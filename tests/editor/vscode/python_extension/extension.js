// Stands in for either Python extension, or for the Jupyter extension. The one it is depends on the name in package.json.

const fs = require("node:fs");
const { dirname } = require("node:path");
const vscode = require("vscode");

exports.activate = (context) => {
  let selected = process.env.STAND_IN_INTERPRETER;
  const changed = new vscode.EventEmitter();
  const select = async (path) => {
    selected = path;
    changed.fire({});
  };
  const environment = (path) => ({ environmentPath: vscode.Uri.file(path) });

  context.subscriptions.push(
    vscode.commands.registerCommand("standIn.select", async () => {
      await select(await vscode.window.showInputBox({ prompt: "Interpreter" }));
    }),
  );
  if (context.extension.id === "ms-toolsai.jupyter") {
    return { getPythonEnvironment: () => ({ path: selected }), onDidChangePythonEnvironment: changed.event };
  }
  // Like the real ones, it types into every new terminal, even a task's.
  context.subscriptions.push(
    vscode.window.onDidOpenTerminal((terminal) => {
      const script = `${dirname(selected)}/activate`;
      if (fs.existsSync(script)) {
        terminal.sendText(`source "${script}"`);
      }
    }),
  );
  if (context.extension.id === "ms-python.python") {
    return {
      environments: {
        known: [{ path: selected }],
        getActiveEnvironmentPath: () => ({ path: selected }),
        updateActiveEnvironmentPath: select,
        onDidChangeActiveEnvironmentPath: changed.event,
      },
    };
  }
  return {
    getEnvironment: async () => environment(selected),
    getEnvironments: async () => [environment(selected)],
    resolveEnvironment: async (uri) => environment(uri.fsPath),
    setEnvironment: (_folder, chosen) => select(chosen.environmentPath.fsPath),
    onDidChangeEnvironment: changed.event,
  };
};
