// A cheap guess at what a workspace is. It decides when the server starts, and gives no verdict.

import { readdir, readFile, stat } from "node:fs/promises";
import * as path from "node:path";

const PYTHON_FILE =
  /\.(pyw?|ipynb)$|(requi|constraint|reqs).*\.(txt|in)$|^(pyproject\.toml|pixi\.toml|pylock\..*toml|pipfile|setup\.cfg|(environment|conda).*\.ya?ml)$/i;
/** Projects of every language have these, and they matter only where they mention torch. */
const INSTRUCTIONS = /^(readme|install)|(docker|container)file|env.*\.ya?ml$|\.(sh|bat|cmd|ps1)$/i;
const REQUIREMENT_FOLDER = /^(requirements|constraints|reqs)$/i;
const SKIPPED_FOLDER = /^\.(?!devcontainer)|^(node_modules|site-packages)$/;
const MOST_FOLDERS = 100;
const MOST_FILES = 200;
const LARGEST_FILE = 1_000_000;

export const TORCH = /torch/i;

export interface Detection {
  readonly isPython: boolean;
  readonly mentionsTorch: boolean;
}

export function isPythonFile(file: string): boolean {
  const isListed = REQUIREMENT_FOLDER.test(path.basename(path.dirname(file))) && /\.(txt|in)$/i.test(file);
  return isListed || PYTHON_FILE.test(path.basename(file));
}

/** From the top down, and bounded, since a project may hold a data set of millions of files. */
export async function* detectProject(root: string): AsyncGenerator<Detection> {
  const folders = [root];
  let filesLeft = MOST_FILES;
  for (const folder of folders) {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    if (folder !== root && entries.some(({ name }) => name === "pyvenv.cfg" || name === "conda-meta")) {
      yield { isPython: true, mentionsTorch: false };
      continue;
    }
    for (const entry of entries) {
      const file = path.join(folder, entry.name);
      if (entry.isDirectory()) {
        if (folders.length < MOST_FOLDERS && !SKIPPED_FOLDER.test(entry.name)) {
          folders.push(file);
        }
      } else if (isPythonFile(file) || INSTRUCTIONS.test(entry.name)) {
        const mentions = filesLeft-- > 0 && (await mentionsTorch(file).catch(() => false));
        yield { isPython: isPythonFile(file), mentionsTorch: mentions };
      }
    }
  }
}

async function mentionsTorch(file: string): Promise<boolean> {
  const found = await stat(file);
  // PowerShell's `pip freeze > requirements.txt` writes UTF-16.
  return (
    found.isFile() && found.size <= LARGEST_FILE && TORCH.test((await readFile(file, "latin1")).replaceAll("\0", ""))
  );
}
