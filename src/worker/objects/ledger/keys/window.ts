export const WINDOW_MS = 60_000;

/** Amounts spent in the last minute. Exact, so that no burst gets twice the limit across a boundary. */
export class SlidingWindow {
  #entries: { atMs: number; amount: number }[] = [];
  #first = 0;
  #total = 0;

  /** Call in order of time. */
  add(atMs: number, amount: number): void {
    this.#entries.push({ atMs, amount });
    this.#total += amount;
  }

  total(now: number): number {
    for (let entry = this.#entries[this.#first]; entry && entry.atMs <= now - WINDOW_MS; ) {
      this.#total -= entry.amount;
      entry = this.#entries[++this.#first];
    }
    if (this.#first * 2 > this.#entries.length) {
      this.#entries = this.#entries.slice(this.#first);
      this.#first = 0;
    }
    return this.#total;
  }

  /** How long until the total is under `limit`, if nothing is added. */
  msUntilUnder(limit: number, now: number): number {
    let total = this.total(now);
    let waitMs = 0;
    for (let at = this.#first, entry = this.#entries[at]; entry && total >= limit; entry = this.#entries[++at]) {
      total -= entry.amount;
      waitMs = entry.atMs + WINDOW_MS - now;
    }
    return waitMs;
  }

  msUntilEmpty(now: number): number {
    return Math.max(0, (this.#entries.at(-1)?.atMs ?? 0) + WINDOW_MS - now);
  }
}
