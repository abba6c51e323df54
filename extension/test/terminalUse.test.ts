import assert from "node:assert/strict";
import { test } from "node:test";
import { type TerminalFacts, terminalUse } from "../src/python/terminalUse";

const activation = { environment: "/p/.venv", pathPrefix: "/p/.venv/bin:", variables: {} };

function kind(facts: Partial<TerminalFacts>) {
  return terminalUse({ activation, turnedOffBy: undefined, typed: undefined, ...facts }).kind;
}

test("we activate only what no Python extension does", () => {
  assert.equal(kind({}), "ours");
  assert.equal(kind({ typed: { environment: "/p/.venv", extension: "it", isSame: true } }), "theirs");
  assert.equal(kind({ typed: { environment: "/other", extension: "it", isSame: false } }), "overruled");
});

test("a user who has turned activation off gets no warning about it", () => {
  const typed = { environment: "/other", extension: "it", isSame: false };
  assert.equal(kind({ turnedOffBy: "python.terminal.activateEnvironment", typed }), "off");
});
