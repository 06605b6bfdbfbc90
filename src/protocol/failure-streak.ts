/** After this many failures a test call decides whether the target or the requests are at fault. */
export const FAILURES_TO_TEST = 2;
/** A test call that real calls' silence asked for convicts after this long, but is kept open: it may be loading a model. */
export const TEST_OVERDUE_MS = 10_000;
export const TEST_PROMPT = 'IOP health check';
/** How long a target stays out when nothing but real work can show that it is well again. */
export const UNTESTED_OUTAGE_MS = 15_000;

const CONCLUSIVE_FROM_SEVERAL_KEYS = 3;
const CONCLUSIVE_FROM_ONE_KEY = 10;

/** Failures in a row. Where no test call can be made, they are all the evidence that there is. */
export class FailureStreak {
  count = 0;
  readonly #requests = new Set<string>();
  readonly #keyIds = new Set<number>();

  /** `request` is anything that is the same for a request and its repeats. */
  add(keyId: number, request: string): void {
    this.count++;
    if (this.isConclusive) return;
    this.#keyIds.add(keyId);
    this.#requests.add(request);
  }

  /** So many different requests have failed that a caller's bad input is not the likely cause. */
  get isConclusive(): boolean {
    return this.#requests.size >= (this.#keyIds.size > 1 ? CONCLUSIVE_FROM_SEVERAL_KEYS : CONCLUSIVE_FROM_ONE_KEY);
  }
}
