import { readdir } from "node:fs/promises";
import * as path from "node:path";
import { exists, isFile } from "../paths";

/** The venvs and conda prefixes directly inside a folder. */
export async function environmentsIn(folder: string): Promise<string[]> {
  const children = (await readdir(folder).catch(() => [])).sort().map((name) => path.join(folder, name));
  const has = (child: string, name: string) => exists(path.join(child, name));
  const marked = await Promise.all(
    children.map(async (one) => (await has(one, "pyvenv.cfg")) || has(one, "conda-meta")),
  );
  return children.filter((_, index) => marked[index]);
}

/** A system Python, which the server names by its interpreter, or conda's base. */
export async function isShared(environment: string): Promise<boolean> {
  return (await isFile(environment)) || exists(path.join(environment, "condabin"));
}

export function interpreterOf(venv: string): string {
  return path.join(venv, ...(process.platform === "win32" ? ["Scripts", "python.exe"] : ["bin", "python"]));
}
