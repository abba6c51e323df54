// Paths, versions and messages come from a project's files, and must never act as markup.

const ZERO_WIDTH_SPACE = "\u200b";

/** For the status bar and lists, which would draw `$(name)` as an icon. */
export function plainLabel(text: string): string {
  return text.replace(/\s+/g, " ").replaceAll("$(", `$${ZERO_WIDTH_SPACE}(`);
}

/** For notifications, which would turn `[label](command:name)` into a link. */
export function plainMessage(text: string): string {
  return text.replaceAll("](", `]${ZERO_WIDTH_SPACE}(`);
}

export function plainMarkdown(text: string): string {
  return plainLabel(text)
    .trim()
    .replace(/[!-/:-@[-`{-~]/g, "\\$&");
}

/** VS Code decodes such an address twice, and Markdown ends it at a bracket. */
export function commandUri(command: string, args: readonly unknown[]): string {
  const json = JSON.stringify(args).replaceAll("%", "\\u0025");
  return `command:${command}?${encodeURIComponent(json).replaceAll("(", "%28").replaceAll(")", "%29")}`;
}
