// The readiness report as a page.

import type { Release, Report, ReportFinding } from "./documents";
import { blocks, button, type Content, element, type PageElement } from "./nodes";
import {
  advisedButton,
  buttons,
  chain,
  commandButton,
  header,
  nextStepBox,
  paragraph,
  prose,
  section,
  sign,
  type Tone,
} from "./parts";

const FIRST_RELEASES = 5;

export interface ReportState {
  readonly report: Report;
  /** A URI. */
  readonly folder: string;
  readonly folderName: string;
  /** The titles of each finding's actions, by its id, as far as they have been worked out. */
  readonly actions: ReadonlyMap<string, readonly { readonly title: string; readonly isPreferred?: boolean }[]>;
  readonly showsAllReleases: boolean;
  readonly isRestarting: boolean;
  readonly trusted: boolean;
}

const TONES: Record<Report["status"], Tone> = {
  ready: "good",
  cpu: "good",
  "not-installed": "info",
  problem: "error",
  unknown: "unknown",
  "no-torch": "none",
};

const SEVERITIES = { error: "Error", warning: "Warning", info: "Note" } as const;

export function reportPage(state: ReportState): PageElement[] {
  const { report, folder } = state;
  const notices = [
    ...(state.isRestarting ? ["The server is starting again, so this may be out of date."] : []),
    ...report.notices,
    ...(state.trusted ? [] : ["Installing and verifying are off until this workspace is trusted."]),
  ];
  return blocks(
    header(
      TONES[report.status],
      report.status === "ready" ? `Ready for your ${report.headline}` : report.headline,
      element("p", { class: "muted" }, state.folderName),
      paragraph(report.summary),
      notices.map((notice) => paragraph(notice, "notice")),
    ),
    nextStepBox(report.next_step, buttons(mainButton(state), usualButtons(report, folder))),
    section("chain", "From GPU to torch", chain(report.chain)),
    report.finding_count > 0 && findings(state),
    notChecked(report.not_judged_phrases),
    fittingBuilds(state),
  );
}

/** In place of a report. */
export function messagePage(tone: Tone, title: string, text: string, ...offered: PageElement[]): PageElement[] {
  return blocks(header(tone, title, paragraph(text), buttons(offered)));
}

function mainButton({ report, folder }: ReportState): Content {
  const place = report.status === "problem" && report.findings[0]?.place;
  const goThere = place && button("primary:line", "primary", "Go to the Problem", { kind: "line", line: place });
  return advisedButton(report.next_action, folder) ?? goThere;
}

function usualButtons(report: Report, folder: string): PageElement[] {
  return [
    commandButton("secondary", "Check Again", "checkAgain", folder),
    ...(report.status === "no-torch"
      ? []
      : [commandButton("secondary", "Select Environment", "selectEnvironment", folder)]),
  ];
}

function findings(state: ReportState): PageElement {
  const { findings, finding_count: count } = state.report;
  const more = `Show more (${count - findings.length} left)`;
  return section(
    "findings",
    `Findings (${count})`,
    findings.map((one) => finding(one, state)),
    count > findings.length && buttons(button("more:findings", "secondary", more, { kind: "more", list: "findings" })),
  );
}

function finding(one: ReportFinding, state: ReportState): PageElement {
  const { id, rule, severity } = one;
  const title = element("span", {}, `${SEVERITIES[severity]}: ${one.title}`);
  const explainRule = { kind: "command", command: "explainRule", arguments: [rule] } as const;
  const fixes = state.actions
    .get(id)
    ?.map(({ title, isPreferred }) =>
      button(`${id}:${title}`, isPreferred ? "primary" : "secondary", title, { kind: "fix", finding: id, title }),
    );
  return element(
    "article",
    { class: `finding ${severity}`, "aria-labelledby": id },
    element("h3", { id, tabindex: "-1" }, sign(severity), title),
    element(
      "p",
      { class: "place" },
      place(one, state.report),
      button(`${id}:rule`, "link", `About ${rule}`, explainRule),
    ),
    one.excerpt && element("pre", {}, one.excerpt),
    paragraph(one.message),
    fixes ? buttons(fixes) : paragraph("Looking for fixes…", "muted"),
  );
}

function place(one: ReportFinding, report: Report): PageElement {
  if (!one.place) {
    const environment = one.environment ?? report.environment;
    return element("span", {}, environment ? `In the environment ${environment}` : "On this machine");
  }
  const label = `${one.path}, ${one.code_cell ? `code cell ${one.code_cell}, ` : ""}line ${one.line}`;
  return button(`${one.id}:line`, "link", label, { kind: "line", line: one.place });
}

function notChecked(phrases: readonly string[]): Content {
  const items = phrases.map((phrase) => element("li", {}, prose(phrase)));
  return items.length > 0 && section("not-checked", "Not checked", element("ul", {}, items));
}

function fittingBuilds({ report, showsAllReleases }: ReportState): PageElement {
  const { machine, releases, install_lines: howToInstall, notes } = report.builds;
  const shown = showsAllReleases ? releases : releases.slice(0, FIRST_RELEASES);
  const all = `Show all ${releases.length} versions`;
  return section(
    "builds",
    "Builds that fit this machine",
    element("p", { class: "muted" }, machine),
    releases.length > 0 && buildsTable(shown),
    shown.length < releases.length &&
      buttons(button("more:releases", "secondary", all, { kind: "more", list: "releases" })),
    howToInstall.length > 0 && element("pre", {}, howToInstall.join("\n")),
    notes.map((note) => paragraph(note, "muted")),
  );
}

function buildsTable(releases: readonly Release[]): PageElement {
  const columns = ["torch", "Builds that fit", "PyPI gives", ...Object.keys(releases[0]?.companions ?? {})];
  const headings = columns.map((column) => element("th", { scope: "col" }, column));
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, releases.map(releaseRow)),
  );
  // It takes the focus, so that the arrow keys can scroll it in a narrow window.
  return element(
    "div",
    { id: "releases", class: "table", role: "group", tabindex: "0", "aria-labelledby": "builds" },
    table,
  );
}

function releaseRow({ version, builds, on_pypi: onPypi, companions }: Release): PageElement {
  const names = builds.map(({ name, inferred }) => (inferred ? `${name}?` : name));
  const isListed = builds.some(({ variant }) => variant === onPypi);
  const plainInstall = onPypi && !isListed ? `${onPypi} (does not fit)` : onPypi;
  const cells = [names.join(", "), plainInstall, ...Object.values(companions)].map((cell) =>
    element("td", {}, cell ?? "none"),
  );
  return element("tr", {}, element("th", { scope: "row" }, version), cells);
}
