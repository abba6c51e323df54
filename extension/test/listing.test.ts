import assert from "node:assert/strict";
import { test } from "node:test";

const PAGE =
  "See [rules](docs/rules.md) and [PyTorch](https://pytorch.org).\n\n![A fix](../docs/images/fix.png)\n\nEnd";
const TEXT = "See rules and [PyTorch](https://pytorch.org).\n\n";

test("the listing has no picture or link that VS Code would show as broken", async () => {
  const { forListing } = await import("../build/listing.mjs");
  assert.equal(forListing(PAGE, undefined), `${TEXT}End`);
});

test("its pictures come from where they are published", async () => {
  const { forListing } = await import("../build/listing.mjs");
  assert.equal(forListing(PAGE, "https://example.org/a/"), `${TEXT}![A fix](https://example.org/a/fix.png)\n\nEnd`);
});
