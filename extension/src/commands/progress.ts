// What a command in the terminal has written to its progress file, and how that looks in the status bar.

export const PROGRESS_VARIABLE = "TORCHREADY_PROGRESS_FILE";

const STAGES = {
  starting: ["loading~spin", "checking"],
  asking: ["question", "waiting for your answer"],
  creating: ["loading~spin", "making the environment"],
  downloading: ["loading~spin", "downloading"],
  installing: ["loading~spin", "installing"],
  testing: ["loading~spin", "testing"],
} as const;

const OUTCOMES = {
  done: ["pass", "done"],
  declined: ["circle-slash", "declined"],
  unsolved: ["warning", "a problem remains"],
  failed: ["error", "failed"],
  interrupted: ["debug-stop", "interrupted"],
} as const;

export interface Progress {
  readonly stage: keyof typeof STAGES;
  readonly outcome?: keyof typeof OUTCOMES;
  /** What the project is to be run with from now on. */
  readonly environment?: string;
}

/** A later line adds to the earlier ones, but the first outcome counts. The last line may be half written. */
export function readProgress(text: string): Progress {
  const events: Partial<Progress>[] = text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  const first = events.find((event) => event.outcome);
  return Object.assign({ stage: "starting" }, ...events, first);
}

export function progressText(title: string, { stage, outcome }: Progress): string {
  const [icon, words] = outcome ? OUTCOMES[outcome] : STAGES[stage];
  return `$(${icon}) ${title}: ${words}`;
}
