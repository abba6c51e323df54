import { execFile } from "node:child_process";

export interface Invocation {
  /** An absolute path. No shell is involved. */
  readonly program: string;
  readonly args: readonly string[];
  readonly cwd: string;
  /** Added to the extension host's variables. */
  readonly env?: Readonly<Record<string, string>>;
}

export interface Outcome {
  readonly stdout: string;
  readonly stderr: string;
  /** Undefined if it did not end by itself. */
  readonly code: number | undefined;
  /** Why it did not end with 0, as a predicate: "did not answer in time". */
  readonly failure: string | undefined;
}

export function capture({ program, args, cwd, env }: Invocation, seconds: number, input = ""): Promise<Outcome> {
  const options = { cwd, env: { ...process.env, ...env }, timeout: seconds * 1000, windowsHide: true };
  return new Promise<Outcome>((resolve) => {
    const child = execFile(program, args, { ...options, killSignal: "SIGKILL" }, (error, stdout, stderr) => {
      if (!error) {
        resolve({ stdout, stderr, code: 0, failure: undefined });
      } else if (typeof error.code === "number") {
        const lastErrorLine = stderr.trim().split(/\r?\n/).at(-1)?.slice(0, 300);
        resolve({
          stdout,
          stderr,
          code: error.code,
          failure: `failed (${lastErrorLine || `exit code ${error.code}`})`,
        });
      } else {
        const ended = error.killed ? "did not answer in time" : `crashed (${error.signal})`;
        resolve({ stdout, stderr, code: undefined, failure: error.code ? `could not be run (${error.code})` : ended });
      }
    });
    // A program that ends without reading its input breaks the pipe, and its exit code says more.
    child.stdin?.on("error", () => undefined).end(input);
  }).catch((error) => ({ stdout: "", stderr: "", code: undefined, failure: `could not be run (${error.code})` }));
}
