import assert from "node:assert/strict";
import { test } from "node:test";
import { commandUri, plainLabel, plainMarkdown, plainMessage } from "../src/text";

test("Markdown gets no links, images, markup or new blocks from a file's text", () => {
  const escaped = plainMarkdown("![a](http://b) <i>`c`</i> *d* | e\n\n# f");
  assert.doesNotMatch(escaped.replace(/\\./g, ""), /[^a-z ]/);
  assert.equal(escaped.replace(/\\(.)/g, "$1"), "![a](http://b) <i>`c`</i> *d* | e # f");
});

test("a Windows path keeps its backslashes", () => {
  assert.equal(plainMarkdown("C:\\_env"), "C\\:\\\\\\_env");
});

test("a label draws no icon, and a message holds no link", () => {
  assert.doesNotMatch(plainLabel("$(check) torch"), /\$\(/);
  assert.doesNotMatch(plainMessage("[here](command:anything)"), /\]\(/);
});

test("a link's arguments survive Markdown and being decoded twice", () => {
  const args = ["file:///a%20%23(b)", { line: 1 }];
  const query = commandUri("a.b", args).replace("command:a.b?", "");
  assert.doesNotMatch(query, /[() "]/);
  assert.deepEqual(JSON.parse(decodeURIComponent(decodeURIComponent(query))), args);
});
