import assert from "node:assert/strict";
import { test } from "node:test";
import { progressText, readProgress } from "../src/commands/progress";

test("the latest whole line gives the stage", () => {
  assert.equal(progressText("Fix", readProgress("")), "$(loading~spin) Fix: checking");
  const text = '{"stage": "asking"}\r\n{"stage": "downloading"}\r\n{"stage": "inst';
  assert.equal(progressText("Fix", readProgress(text)), "$(loading~spin) Fix: downloading");
});

test("a refusal stays the outcome, though the command then ends well", () => {
  const progress = readProgress('{"environment": "/p/.venv"}\n{"outcome": "declined"}\n{"outcome": "done"}\n');
  assert.deepEqual(progress, { stage: "starting", environment: "/p/.venv", outcome: "declined" });
});
