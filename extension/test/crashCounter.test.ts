import assert from "node:assert/strict";
import { test } from "node:test";
import { CrashCounter } from "../src/crashCounter";

const MINUTE = 60_000;

test("the fifth crash in quick succession ends the restarts, until a reset", () => {
  const crashes = new CrashCounter();
  const answers = [1, 2, 3, 4, 5].map((now) => crashes.allowsRestart(now));
  assert.deepEqual(answers, [true, true, true, true, false]);
  crashes.reset();
  assert.ok(crashes.allowsRestart(6));
});

test("crashes that are far apart never do", () => {
  const crashes = new CrashCounter();
  assert.ok([0, 2, 4, 6, 8, 10].every((minutes) => crashes.allowsRestart(minutes * MINUTE)));
});
