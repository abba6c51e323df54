import assert from "node:assert/strict";
import { test } from "node:test";
import { Selections } from "../src/python/selections";

const PREFERENCE = ["old", "new"];

function disagreeing(): Selections {
  const selections = new Selections();
  selections.note("old", "/a");
  selections.note("new", "/b");
  return selections;
}

test("start-up answers go by preference, whichever comes last", () => {
  assert.deepEqual(disagreeing().current(PREFERENCE), { extension: "old", environment: "/a" });
});

test("a change in the other extension wins, and a repeated answer does not win it back", () => {
  const selections = disagreeing();
  selections.note("new", "/c");
  selections.note("old", "/a");
  assert.equal(selections.current(PREFERENCE)?.environment, "/c");
});

test("a cleared selection gives way", () => {
  const selections = disagreeing();
  selections.note("old", undefined);
  assert.equal(selections.current(PREFERENCE)?.environment, "/b");
  selections.note("new", undefined);
  assert.equal(selections.current(PREFERENCE), undefined);
});
