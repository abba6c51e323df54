import { readdir, realpath } from "node:fs/promises";
import * as path from "node:path";
import { exists, isFile } from "../paths";

/** The venvs and conda prefixes directly inside a folder. */
export async function environmentsIn(folder: string): Promise<string[]> {
  const children = (await readdir(folder).catch(() => [])).sort().map((name) => path.join(folder, name));
  return environmentsAmong(children);
}

/** The venv or conda prefix that a path names, by its folder or by its interpreter. */
export async function environmentAround(file: string): Promise<string | undefined> {
  return (await environmentsAmong([file, path.dirname(file), path.dirname(path.dirname(file))]))[0];
}

async function environmentsAmong(folders: readonly string[]): Promise<string[]> {
  const has = (folder: string, name: string) => exists(path.join(folder, name));
  const marked = await Promise.all(
    folders.map(async (one) => (await has(one, "pyvenv.cfg")) || has(one, "conda-meta")),
  );
  return folders.filter((_, index) => marked[index]);
}

export async function isSameEnvironment(one: string, other: string): Promise<boolean> {
  const rootOf = async (file: string) => realpath((await environmentAround(file)) ?? file).catch(() => file);
  return path.relative(await rootOf(one), await rootOf(other)) === "";
}

/** A system Python, or conda's base. */
export async function isShared(environment: string): Promise<boolean> {
  const root = await environmentAround(environment);
  return root ? exists(path.join(root, "condabin")) : isFile(environment);
}

/** The interpreter of a venv or a conda prefix, or a path that is one already. */
export async function interpreterOf(environment: string): Promise<string | undefined> {
  const places = ["", "bin/python", "Scripts/python.exe", "python.exe"].map((name) => path.join(environment, name));
  const found = await Promise.all(places.map(isFile));
  return places.find((_, index) => found[index]);
}
