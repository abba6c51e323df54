// The parts of the server's JSON documents that the pages show. `torchready schema` describes them.

import type { Line, NextAction, Row, Status } from "../protocol";

export type AdvisedAction = Exclude<NextAction["action"], "report" | "show-line"> | null;

export interface ChainRow extends Row {
  readonly advice: string | null;
  readonly command: string | null;
}

export interface Finding {
  readonly rule: string;
  readonly severity: "error" | "warning" | "info";
  readonly message: string;
  readonly path: string | null;
  readonly line: number | null;
  readonly environment?: string | null;
}

export interface ReportFinding extends Finding {
  readonly id: string;
  readonly title: string;
  readonly place: Line | null;
  readonly excerpt?: string;
  readonly code_cell?: number;
}

export interface Release {
  readonly version: string;
  readonly builds: readonly { readonly variant: string; readonly name: string; readonly inferred: boolean }[];
  readonly on_pypi: string | null;
  readonly companions: Readonly<Record<string, string | null>>;
}

export interface Report {
  readonly status: Status["status"];
  readonly headline: string;
  readonly summary: string;
  readonly next_step: string;
  readonly next_action: AdvisedAction;
  readonly environment: string | null;
  readonly chain: readonly ChainRow[];
  readonly findings: readonly ReportFinding[];
  readonly finding_count: number;
  readonly not_judged_phrases: readonly string[];
  readonly notices: readonly string[];
  readonly builds: {
    readonly machine: string;
    readonly releases: readonly Release[];
    readonly install_lines: readonly string[];
    readonly notes: readonly string[];
  };
}

export interface Explanation {
  readonly known: boolean;
  readonly explanation: readonly string[];
  readonly ending: readonly string[];
  readonly source: string | null;
  readonly finding: Finding | null;
  readonly next_step: string;
  readonly next_action: AdvisedAction;
}

export interface BuildGuide {
  readonly summary: string;
  readonly prerequisites: readonly ChainRow[];
  readonly shell: string;
  readonly steps: readonly { readonly title: string; readonly commands: readonly string[] }[];
  readonly next_step: string;
}
