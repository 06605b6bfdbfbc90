const FAILURES_TO_CONVICT = 3;

/** How long a target stays out when nothing but real work can show that it is well again. */
export const UNTESTED_OUTAGE_MS = 15_000;

/** Failures in a row. Where no test call can be made, they are all the evidence that there is. */
export class FailureStreak {
  count = 0;
  readonly #requests = new Set<string>();

  /** `request` is anything that is the same for a request and its repeats. */
  add(request: string): void {
    this.count++;
    if (!this.isConclusive) this.#requests.add(request);
  }

  /** Several different requests have failed, so one bad prompt is not the cause. */
  get isConclusive(): boolean {
    return this.#requests.size >= FAILURES_TO_CONVICT;
  }
}

/** After this many failures a test call decides whether the target or the requests are at fault. */
export const FAILURES_TO_TEST = 2;
