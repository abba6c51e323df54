import assert from "node:assert/strict";
import { test } from "node:test";
import { appearance, type StatusBarState } from "../src/appearance";
import type { Status } from "../src/protocol";

function status(kind: Status["status"], text: string): Status {
  const rows = [{ label: "Environment", verdict: "ok", text: "a|b" }] as const;
  return { status: kind, text, folder: "file:///p", rows, notes: ["Nothing to do"], next: null, environment: null };
}

function look(changes: Partial<StatusBarState>) {
  return appearance({ health: { kind: "running" }, status: undefined, mentionsTorch: true, trusted: true, ...changes });
}

test("only a problem is coloured", () => {
  assert.equal(look({ status: status("problem", "Driver too old") })?.background, "warning");
  for (const kind of ["ready", "cpu", "not-installed", "unknown"] as const) {
    assert.equal(look({ status: status(kind, "text") })?.background, undefined);
  }
});

test("a torch that fits is not green where terminals run another Python", () => {
  const ready = status("ready", "RTX 4090");
  const selectable = look({ status: ready, terminalsDiffer: true });
  const shared = look({ status: { ...ready, notInTerminals: true } });
  for (const shown of [selectable, shared]) {
    assert.deepEqual([shown?.text, shown?.background], ["torch: RTX 4090, but not in terminals", "warning"]);
  }
  assert.deepEqual(selectable?.commands, ["torchready.useInTerminals", "torchready.showReport"]);
  assert.deepEqual(shared?.commands, ["torchready.showReport"]);
});

test("the text names torch once", () => {
  assert.equal(look({ status: status("ready", "RTX 4090") })?.text, "torch: RTX 4090");
  assert.equal(look({ status: status("problem", "CPU-only torch") })?.text, "CPU-only torch");
});

test("the server's word on whether there is torch beats the guess", () => {
  assert.equal(look({ status: status("no-torch", "No torch") }), undefined);
  assert.equal(look({ status: status("cpu", "CPU only"), mentionsTorch: false })?.text, "torch: CPU only");
});

test("a project without torch hears nothing of the server's troubles", () => {
  const healths = [{ kind: "starting" }, { kind: "stopped", reason: "" }, { kind: "no-python", rejected: [] }] as const;
  for (const health of healths) {
    assert.equal(look({ health, mentionsTorch: false }), undefined);
    assert.notEqual(look({ health }), undefined);
  }
});

test("an old verdict is not shown while the server is away", () => {
  const ready = status("ready", "RTX 4090");
  assert.equal(look({ status: ready, health: { kind: "starting" } })?.text, "torch: checking");
  assert.match(look({ status: ready, health: { kind: "stopped", reason: "" } })?.text ?? "", /server stopped/);
});

test("the tooltip has the rows, the notes, the environment's source and the limits of Restricted Mode", () => {
  const tooltip = look({ status: status("ready", ""), selectedBy: "someone", trusted: false })?.tooltip ?? "";
  assert.match(tooltip, /\| \$\(check\) \| \*\*Environment\*\*&emsp; \| a\\\|b \|\n\nNothing to do/);
  assert.match(tooltip, /selected by someone.*trusted/s);
});

test("the tooltip links to the next step, and allows no command that it does not offer", () => {
  const problem = { ...status("problem", "CPU-only torch"), notes: ["[x](command:workbench.action.quit)"] };
  const shown = look({ status: { ...problem, next: { action: "install" } } });
  assert.deepEqual(shown?.commands, ["torchready.fixInstall", "torchready.showReport"]);
  assert.deepEqual(shown?.tooltip.match(/(?<=\]\(command:)[\w.]+/g), shown?.commands);
  for (const action of ["report", "workbench.action.quit", "constructor"]) {
    const next = { action } as Status["next"];
    assert.deepEqual(look({ status: { ...problem, next } })?.commands, ["torchready.showReport"]);
  }
});

test("a long list of Pythons that were tried is cut short", () => {
  const rejected = Array.from({ length: 11 }, (_, index) => `python${index}`);
  const tooltip = look({ health: { kind: "no-python", rejected } })?.tooltip ?? "";
  assert.match(tooltip, /- python7\n- 3 more/);
});
