import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { detectProject } from "../src/detectProject";

const CASES: [string, Record<string, string | Buffer>, string[]][] = [
  ["a web project is neither", { "README.md": "A site", Dockerfile: "FROM node", "index.js": "torch" }, []],
  ["a project without torch is Python", { "requirements.txt": "flask" }, ["python"]],
  ["a Dockerfile alone can mention torch", { ".devcontainer/Dockerfile": "RUN pip install torch" }, ["torch"]],
  ["a nested requirement file counts", { "api/requirements/base.txt": "torch" }, ["python", "torch"]],
  ["a lock file alone counts", { "pylock.toml": 'name = "torch"' }, ["python", "torch"]],
  ["UTF-16 is read", { "requirements.txt": Buffer.from("torch", "utf16le") }, ["python", "torch"]],
  ["an environment is not entered", { "env/pyvenv.cfg": "", "env/a.py": "import torch" }, ["python"]],
  ["node_modules is not entered", { "node_modules/gyp/a.py": "import torch" }, []],
];

for (const [name, files, expected] of CASES) {
  test(name, async (t) => {
    const root = mkdtempSync(join(tmpdir(), "project-"));
    t.after(() => rmSync(root, { recursive: true }));
    symlinkSync(root, join(root, "loop"));
    for (const [file, content] of Object.entries(files)) {
      mkdirSync(dirname(join(root, file)), { recursive: true });
      writeFileSync(join(root, file), content);
    }
    const seen = new Set<string | false>();
    for await (const { isPython, mentionsTorch } of detectProject(root)) {
      seen.add(isPython && "python").add(mentionsTorch && "torch");
    }
    assert.deepEqual([...seen].filter(Boolean), expected);
  });
}
