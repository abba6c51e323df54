const ALLOWED = 4;
const WINDOW_MS = 3 * 60 * 1000;

/** Tells a server that was killed from one that cannot stay up. */
export class CrashCounter {
  private times: number[] = [];

  /** Notes a crash, and says whether to start the server again. */
  allowsRestart(now: number): boolean {
    this.times = [...this.times.filter((time) => now - time < WINDOW_MS), now];
    return this.times.length <= ALLOWED;
  }

  reset(): void {
    this.times = [];
  }
}
