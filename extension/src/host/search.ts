// Finds the Python that the server runs on. That is not the project's, which may be old or broken.

import { realpath } from "node:fs/promises";
import * as path from "node:path";
import { isWithinAny } from "../paths";
import { capture } from "../process";
import { baseInterpreters, installed, isInVenv, launchers, onPath, parseLauncherList, type System } from "./candidates";

export const OLDEST_PYTHON = "3.10";
export const ISOLATED = ["-I", "-S"];
const SECONDS = 20;
const MOST_AT_ONCE = 6;

export interface Host {
  readonly executable: string;
  readonly version: readonly number[];
  readonly isFinal: boolean;
  readonly is64Bit: boolean;
}

export interface Search {
  readonly system: System;
  /** The folder of describe.py. */
  readonly scripts: string;
  readonly setting: string | undefined;
  readonly remembered: string | undefined;
  readonly workspace: readonly string[];
  readonly trusted: boolean;
  /** Asked only if the machine has no other Python, and only in a trusted workspace. */
  readonly environments: () => Promise<readonly string[]>;
}

export interface SearchResult {
  readonly host: Host | undefined;
  /** One sentence for each Python that was passed over. */
  readonly rejected: readonly string[];
  readonly settingFailed: boolean;
}

export async function findHost(search: Search): Promise<SearchResult> {
  const finder = new HostFinder(search);
  const chosen = search.setting ? await finder.chosen(search.setting) : undefined;
  const host = chosen ?? (await finder.searched());
  return { host, rejected: finder.rejected, settingFailed: search.setting !== undefined && !chosen };
}

/** A 32-bit Python cannot load NVIDIA's library, and the newest reads the most syntax. */
export function bestFirst(a: Host, b: Host): number {
  const rank = (host: Host) => [Number(host.is64Bit), Number(host.isFinal), ...host.version];
  const differences = rank(b).map((value, index) => value - (rank(a)[index] ?? 0));
  return differences.find((difference) => difference !== 0) ?? 0;
}

class HostFinder {
  readonly rejected: string[] = [];
  private readonly seen = new Set<string>();

  constructor(private readonly search: Search) {}

  async chosen(setting: string): Promise<Host | undefined> {
    if (!path.isAbsolute(setting)) {
      return this.reject(setting, "is not a full path");
    }
    return (await this.isForbidden(setting)) ? undefined : this.describe(setting);
  }

  async searched(): Promise<Host | undefined> {
    const { system, remembered, trusted, environments } = this.search;
    const behindEnvironments = async () =>
      (await Promise.all((await environments()).map((one) => baseInterpreters(one, system)))).flat();
    const stages = [
      async () => (remembered ? [remembered] : []),
      async () => [...(await onPath(system)), ...(await this.registered())],
      () => installed(system),
      ...(trusted ? [behindEnvironments] : []),
    ];
    for (const stage of stages) {
      const host = await this.best(await stage());
      if (host) {
        return host;
      }
    }
    return undefined;
  }

  private async registered(): Promise<string[]> {
    for (const program of await launchers(this.search.system)) {
      if (!(await this.isForbidden(program))) {
        const { stdout } = await capture({ program, args: ["-0p"], cwd: this.search.scripts }, SECONDS);
        return parseLauncherList(stdout);
      }
    }
    return [];
  }

  private async best(candidates: readonly string[]): Promise<Host | undefined> {
    const waiting: string[] = [];
    for (const candidate of candidates) {
      // A venv may be deleted while we run, and on Windows our running from it would prevent that.
      if (!(await isInVenv(candidate)) && !(await this.isForbidden(candidate)) && (await this.isNew(candidate))) {
        waiting.push(candidate);
      }
    }
    const hosts: Host[] = [];
    while (waiting.length > 0) {
      const described = await Promise.all(waiting.splice(0, MOST_AT_ONCE).map((one) => this.describe(one)));
      hosts.push(...described.filter((host) => host !== undefined));
    }
    return hosts.sort(bestFirst)[0];
  }

  private async isNew(candidate: string): Promise<boolean> {
    const real = await realpath(candidate).catch(() => candidate);
    return !this.seen.has(real) && Boolean(this.seen.add(real));
  }

  private async isForbidden(program: string): Promise<boolean> {
    const forbidden = !this.search.trusted && (await isWithinAny(program, this.search.workspace));
    if (forbidden) {
      this.reject(program, "is in a workspace that is not trusted");
    }
    return forbidden;
  }

  private async describe(program: string): Promise<Host | undefined> {
    const { scripts } = this.search;
    const args = [...ISOLATED, path.join(scripts, "describe.py"), OLDEST_PYTHON];
    const { stdout, failure } = await capture({ program, args, cwd: scripts }, SECONDS);
    const facts = failure ? undefined : parseFacts(stdout);
    if (!facts) {
      return this.reject(program, failure ?? "did not answer as a Python does");
    }
    if (facts.problem) {
      return this.reject(program, `is Python ${facts.version.join(".")}, which ${facts.problem}`);
    }
    // Behind a shim, this is the real interpreter: the shim might pick another in the project's folder.
    return (await this.isForbidden(facts.executable)) ? undefined : facts;
  }

  private reject(program: string, reason: string): undefined {
    const sentence = `${program} ${reason}.`;
    if (!this.rejected.includes(sentence)) {
      this.rejected.push(sentence);
    }
    return undefined;
  }
}

function parseFacts(output: string): (Host & { problem: string | null }) | undefined {
  try {
    const facts = JSON.parse(output.trim().split("\n").at(-1) ?? "");
    return path.isAbsolute(facts.executable) && Array.isArray(facts.version) ? facts : undefined;
  } catch {
    return undefined;
  }
}
