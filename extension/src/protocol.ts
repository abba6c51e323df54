// What torchready adds to the Language Server Protocol.

export const STATUS = "torchready/status";
export const SET_ENVIRONMENT = "torchready/setEnvironment";
export const SET_FOCUS = "torchready/setFocus";
export const SET_KERNEL = "torchready/setKernel";
export const REPORT = "torchready/report";
export const REPORT_OUTDATED = "torchready/reportOutdated";
export const FINDING_ACTIONS = "torchready/findingActions";
export const REFRESH = "torchready.refresh";
export const ASK_INDEX = "torchready.askIndex";
export const SHOW_COMMAND = "torchready.showCommand";
export const SHOW_DESCRIPTION = "torchready.showDescription";

export interface Row {
  readonly label: string;
  readonly verdict: "ok" | "problem" | "note" | "unknown" | "-";
  readonly text: string;
}

export interface Line {
  readonly uri: string;
  readonly line: number;
  readonly character: number;
}

export type NextAction =
  | { readonly action: "install" | "verify" | "build-steps" | "update-matrix" | "check-online" | "report" }
  | ({ readonly action: "show-line" } & Line);

/** The variables that make a terminal run an environment's Python. */
export interface Activation {
  readonly environment: string;
  readonly pathPrefix: string;
  readonly variables: Readonly<Record<string, string>>;
}

export interface Status {
  readonly status: "ready" | "cpu" | "not-installed" | "problem" | "unknown" | "no-torch";
  readonly text: string;
  /** A URI. */
  readonly folder: string;
  readonly rows: readonly Row[];
  readonly notes: readonly string[];
  readonly next: NextAction | null;
  readonly environment: string | null;
  /** This and the rest are missing if the check has failed. The URI of the folder that the environment serves. */
  readonly project?: string;
  /** The URIs of the folders of which `install` needs to be given one. */
  readonly choices?: readonly string[];
  /** The URI of the notebook whose kernel is described. */
  readonly notebook?: string | null;
  readonly terminal?: Activation | null;
  /** Whether terminals run another Python, and no variables would change that. */
  readonly notInTerminals?: boolean;
}
