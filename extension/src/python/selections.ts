/** What each Python extension has selected for one folder. They can disagree, and then the latest choice counts. */
export class Selections {
  private readonly selected = new Map<string, string>();
  private latest: string | undefined;

  /** An extension's first answer is its start-up guess, not a choice. */
  note(extension: string, environment: string | undefined): void {
    const before = this.selected.get(extension);
    if (environment === undefined) {
      this.selected.delete(extension);
      return;
    }
    this.selected.set(extension, environment);
    if (before !== undefined && before !== environment) {
      this.latest = extension;
    }
  }

  of(extension: string): string | undefined {
    return this.selected.get(extension);
  }

  current(preference: readonly string[]): { extension: string; environment: string } | undefined {
    for (const extension of this.latest ? [this.latest, ...preference] : preference) {
      const environment = this.selected.get(extension);
      if (environment !== undefined) {
        return { extension, environment };
      }
    }
    return undefined;
  }
}
