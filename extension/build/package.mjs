// Lays the extension out in dist/extension, and packs that as dist/torchready.vsix.

import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import { forListing } from "./listing.mjs";
import { nodeNotices, pythonNotices } from "./notices.mjs";

const SIZE_LIMIT = 5_000_000;
const root = fileURLToPath(new URL("../..", import.meta.url));
const source = join(root, "extension");
const stage = join(root, "dist", "extension");
const libs = join(stage, "python", "libs");
const vsix = join(root, "dist", "torchready.vsix");

function pythonWithPip() {
  const check = "import sys, pip; sys.exit(sys.version_info < (3, 10))";
  const names = process.env.PYTHON ? [process.env.PYTHON] : ["python3", "python", "py"];
  const found = names.find((name) => spawnSync(name, ["-c", check]).status === 0);
  if (!found) {
    throw new Error(
      `Packaging needs Python 3.10 or newer with pip. Tried ${names.join(", ")}; set PYTHON to name one.`,
    );
  }
  return found;
}

/**
 * @param {string} from
 * @param {string} to
 */
function copy(from, to) {
  cpSync(from, to, { recursive: true, filter: (path) => basename(path) !== "__pycache__" });
}

function stageServer() {
  copy(join(source, "python"), join(stage, "python"));
  const vendor = [join(source, "build", "vendor.py"), join(root, "requirements", "runtime.txt"), libs];
  execFileSync(pythonWithPip(), vendor, { stdio: "inherit" });
  copy(join(root, "server", "torchready"), join(libs, "torchready"));
  copy(join(root, "shared-matrix"), join(libs, "torchready", "shared-matrix"));
}

async function stageClient() {
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: [join(source, "src", "extension.ts")],
    outfile: join(stage, "extension.js"),
    bundle: true,
    minify: true,
    metafile: true,
    platform: "node",
    target: "node20",
    external: ["vscode"],
  });
  return Object.keys(metafile.inputs).map((input) => resolve(root, input));
}

async function stageWebview() {
  const entryPoints = ["page.ts", "page.css"].map((name) => join(source, "webview", name));
  await build({ entryPoints, outdir: join(stage, "webview"), bundle: true, minify: true, target: "es2022" });
}

/** The extension has the server's version, which is written down once. */
function stageManifest() {
  const version = /__version__ = "(.+)"/.exec(readFileSync(join(libs, "torchready", "__init__.py"), "utf8"))?.[1];
  const manifest = JSON.parse(readFileSync(join(source, "package.json"), "utf8"));
  writeFileSync(join(stage, "package.json"), JSON.stringify({ ...manifest, version }, null, 2));
  writeFileSync(join(stage, ".vscodeignore"), "**/__pycache__\n");
  copy(join(source, "icon.png"), join(stage, "icon.png"));
  copy(join(root, "LICENSE"), join(stage, "LICENSE.txt"));
}

function stageHelp() {
  const docs = join(stage, "docs");
  copy(join(root, "docs"), docs);
  execFileSync(pythonWithPip(), ["-B", join(source, "build", "rule_pages.py"), libs, docs], { stdio: "inherit" });
  copy(join(source, "walkthrough"), join(stage, "walkthrough"));
  for (const page of [join(source, "README.md"), join(root, "CHANGELOG.md")]) {
    writeFileSync(join(stage, basename(page)), forListing(readFileSync(page, "utf8"), process.env.IMAGES_URL));
  }
}

rmSync(stage, { recursive: true, force: true });
mkdirSync(stage, { recursive: true });
stageServer();
const bundled = await stageClient();
await stageWebview();
stageManifest();
stageHelp();
writeFileSync(join(stage, "ThirdPartyNotices.txt"), [...pythonNotices(libs), ...nodeNotices(bundled)].join("\n\n"));
await createVSIX({ cwd: stage, packagePath: vsix, dependencies: false, allowMissingRepository: true });
if (statSync(vsix).size >= SIZE_LIMIT) {
  throw new Error(`${vsix} has ${statSync(vsix).size} bytes, and must stay under ${SIZE_LIMIT}`);
}
