// Who makes a folder's new terminals run the environment that its status describes.

import type { Activation } from "../protocol";

export interface TerminalFacts {
  readonly activation: Activation | null;
  /** The setting by which the user has turned activation off. */
  readonly turnedOffBy: string | undefined;
  /** The environment whose activation script a Python extension types into each new terminal. */
  readonly typed: { readonly environment: string; readonly extension: string; readonly isSame: boolean } | undefined;
}

export type TerminalUse =
  | { readonly kind: "none" }
  | { readonly kind: "off"; readonly setting: string }
  | { readonly kind: "ours" | "theirs"; readonly activation: Activation }
  /** What the extension types comes after our variables, and would win. */
  | { readonly kind: "overruled"; readonly environment: string; readonly extension: string };

export function terminalUse({ activation, turnedOffBy, typed }: TerminalFacts): TerminalUse {
  if (!activation) {
    return { kind: "none" };
  }
  if (turnedOffBy) {
    return { kind: "off", setting: turnedOffBy };
  }
  if (!typed) {
    return { kind: "ours", activation };
  }
  const { environment, extension, isSame } = typed;
  return isSame ? { kind: "theirs", activation } : { kind: "overruled", environment, extension };
}

/** For the tooltip. `hasOld` says that terminals are open from before the environment changed. */
export function terminalNotes(use: TerminalUse, hasOld: boolean): string[] {
  switch (use.kind) {
    case "none":
      return [];
    case "off":
      return [`Terminals are not switched to this environment, because ${use.setting} is off.`];
    case "overruled":
      return [`New terminals run another Python: ${use.environment} is selected in ${use.extension}.`];
    default:
      return [`New terminals run this environment's Python.${hasOld ? " Those that were already open do not." : ""}`];
  }
}
