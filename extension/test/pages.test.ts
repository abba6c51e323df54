import assert from "node:assert/strict";
import { test } from "node:test";
import { buildStepsPage } from "../src/views/buildStepsPage";
import type { ChainRow, Explanation, Report, ReportFinding } from "../src/views/documents";
import { explanationPage } from "../src/views/explanationPage";
import { descendants, type PageElement, type PageNode, pressed, withoutPresses } from "../src/views/nodes";
import { type ReportState, reportPage } from "../src/views/reportPage";

const FOLDER = "file:///project";
const PLACE = { uri: `${FOLDER}/requirements.txt`, line: 1, character: 0 };
const MARKUP = '<img src=x onerror="alert(1)">[a](command:workbench.action.quit)';

function row(label: string, verdict: ChainRow["verdict"], text = "seen"): ChainRow {
  return { label, verdict, text, advice: null, command: null };
}

const FINDING: ReportFinding = {
  id: "a1",
  rule: "gpu-unsupported",
  severity: "error",
  title: "GPU not supported",
  message: "It will fail. Run `pip check`.",
  path: "requirements.txt",
  line: 2,
  place: PLACE,
  excerpt: "torch==2.5.1",
};

function page(report: Partial<Report> = {}, state: Partial<ReportState> = {}): PageElement[] {
  const release = (minor: number) => ({
    version: `2.${minor}.0`,
    builds: [{ variant: "cu128", name: "cu128", inferred: minor === 14 }],
    on_pypi: "cu126",
    companions: { torchvision: null },
  });
  return reportPage({
    report: {
      status: "problem",
      headline: "GPU not supported",
      summary: "It will fail.",
      next_step: "Install it.",
      next_action: "install",
      environment: ".venv",
      chain: [row("GPU", "ok"), row("Files", "problem")],
      findings: [FINDING],
      finding_count: 1,
      not_judged_phrases: [],
      notices: [],
      builds: { machine: "Linux", releases: [14, 13, 12, 11, 10, 9, 8].map(release), install_lines: [], notes: [] },
      ...report,
    },
    folder: FOLDER,
    folderName: "project",
    actions: new Map([["a1", [{ title: "Use torch 2.7.0", isPreferred: true }, { title: "Ignore" }]]]),
    showsAllReleases: false,
    isRestarting: false,
    trusted: true,
    ...state,
  });
}

function textOf(node: PageNode): string {
  return typeof node === "string" ? node : node.children.map(textOf).join("");
}

function texts(nodes: PageElement[], tag: string): string[] {
  return descendants(nodes)
    .filter((node) => node.tag === tag)
    .map(textOf);
}

function press(nodes: PageElement[], label: string) {
  const found = descendants(nodes).find((node) => node.tag === "button" && textOf(node) === label);
  return pressed({ pressed: found?.attributes.id }, nodes);
}

test("the broken link is marked in words as well as by its sign", () => {
  assert.deepEqual(texts(page(), "li"), ["✓GPUOK seen", "✕FilesNeeds a change seen"]);
});

test("a finding has its buttons, and a link to its line", () => {
  assert.deepEqual(press(page(), "Use torch 2.7.0"), { kind: "fix", finding: "a1", title: "Use torch 2.7.0" });
  assert.deepEqual(press(page(), "requirements.txt, line 2"), { kind: "line", line: PLACE });
  assert.deepEqual(press(page(), "Fix Torch Install"), { kind: "command", command: "fixInstall", arguments: [FOLDER] });
  assert.deepEqual(texts(page(), "code"), ["pip check"]);
});

test("where no command helps, the main button goes to the problem", () => {
  assert.deepEqual(press(page({ next_action: null }), "Go to the Problem"), { kind: "line", line: PLACE });
  assert.equal(press(page({ next_action: null, status: "ready" }), "Go to the Problem"), undefined);
});

test("a finding in no file names its environment", () => {
  const shown = page({ findings: [{ ...FINDING, place: null, path: null, line: null }] });
  assert.ok(texts(shown, "span").includes("In the environment .venv"));
});

test("long lists are cut, with a button for the rest", () => {
  assert.deepEqual(press(page({ finding_count: 500 }), "Show more (499 left)"), { kind: "more", list: "findings" });
  assert.equal(texts(page(), "tr").length, 6);
  assert.equal(texts(page({}, { showsAllReleases: true }), "tr").length, 8);
  assert.deepEqual(texts(page(), "td").slice(0, 3), ["cu128?", "cu126 (does not fit)", "none"]);
});

test("it says what was not checked, and what is off without trust", () => {
  const shown = page({ not_judged_phrases: ["the driver"] }, { trusted: false });
  assert.ok(texts(shown, "h2").includes("Not checked") && texts(shown, "li").includes("the driver"));
  assert.ok(texts(shown, "p").some((text) => text.includes("trusted")));
  assert.ok(!texts(page(), "h2").includes("Not checked"));
});

test("markup from a file changes only text, and ids are unique", () => {
  const shape = (nodes: PageElement[]) => descendants(nodes).map(({ tag, attributes }) => [tag, attributes]);
  const marked = { ...FINDING, path: MARKUP, excerpt: MARKUP, message: `${MARKUP} \`x\`` };
  const shown = page({ findings: [marked], summary: MARKUP }, { folderName: MARKUP });
  assert.deepEqual(shape(shown), shape(page()));
  assert.deepEqual(texts(shown, "pre"), [MARKUP]);
  const ids = descendants(shown).flatMap((node) => node.attributes.id ?? []);
  assert.equal(new Set(ids).size, ids.length);
});

test("a message from the page can only name a button that is on it", () => {
  const forged = { kind: "command", command: "fixInstall", arguments: [] };
  for (const message of [
    null,
    7,
    "a1:line",
    forged,
    { pressed: forged },
    { pressed: "title" },
    { pressed: undefined },
  ]) {
    assert.equal(pressed(message, page()), undefined);
  }
  assert.ok(!JSON.stringify(page().map(withoutPresses)).includes(FOLDER));
});

const ANSWER: Explanation = {
  known: true,
  explanation: ["This torch is CPU-only."],
  source: "https://pytorch.org/",
  ending: ["  File", "ValueError"],
  finding: null,
  next_step: "Test it.",
  next_action: "verify",
};

test("an explanation has its action, its source and the end of the error", () => {
  const shown = explanationPage({ answer: ANSWER, folder: FOLDER, place: undefined });
  assert.deepEqual(press(shown, "Verify GPU"), { kind: "command", command: "verifyGpu", arguments: [FOLDER] });
  assert.deepEqual(press(shown, "https://pytorch.org/"), { kind: "address", address: "https://pytorch.org/" });
  assert.deepEqual(texts(shown, "pre"), ["  File\nValueError"]);
});

test("only a web address becomes a link", () => {
  const answer = { ...ANSWER, source: "command:workbench.action.quit", next_action: null };
  assert.deepEqual(texts(explanationPage({ answer, folder: undefined, place: undefined }), "button"), []);
});

test("a build step's commands are copied whole", () => {
  const steps = [{ title: "Get the source", commands: ["git clone x", "cd x"] }];
  const shown = buildStepsPage({ summary: "", prerequisites: [], shell: "bash", steps, next_step: "" });
  assert.deepEqual(press(shown, "Copy"), { kind: "copy", text: "git clone x\ncd x" });
});
