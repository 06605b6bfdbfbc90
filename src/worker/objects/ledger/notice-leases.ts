import { NOTICES_LEASE_MS, type Sender } from '../../ledger/wire.ts';

/** Time for the record of an attempt that began at the very end of a lease to arrive. */
const MARGIN_MS = 2000;

interface Lease {
  untilMs: number;
  /** When the last lease that it was given before the latest drain ends. */
  unawareUntilMs: number;
}

/** Which isolates may still act on notices from before a drain. */
export class NoticeLeases {
  /** In the order in which they end. */
  readonly #byIsolate = new Map<string, Lease>();
  #drainVersion = 0;
  readonly #forgottenUntilMs: number;

  /** Leases are kept in memory, so an object that has run before must take it that some were still open. */
  constructor(hasRunBefore: boolean, nowMs: number) {
    this.#forgottenUntilMs = hasRunBefore ? nowMs + NOTICES_LEASE_MS + MARGIN_MS : 0;
  }

  grant([isolate, noticesVersion]: Sender, nowMs: number): void {
    const unawareUntilMs =
      noticesVersion >= this.#drainVersion ? 0 : (this.#byIsolate.get(isolate)?.unawareUntilMs ?? 0);
    this.#byIsolate.delete(isolate);
    this.#byIsolate.set(isolate, { untilMs: nowMs + NOTICES_LEASE_MS + MARGIN_MS, unawareUntilMs });
    for (const [other, { untilMs }] of this.#byIsolate) {
      if (untilMs > nowMs) break;
      this.#byIsolate.delete(other);
    }
  }

  drained(version: number): void {
    this.#drainVersion = version;
    for (const lease of this.#byIsolate.values()) lease.unawareUntilMs = lease.untilMs;
  }

  allAreAware(nowMs: number): boolean {
    return nowMs >= this.#forgottenUntilMs && [...this.#byIsolate.values()].every((it) => it.unawareUntilMs <= nowMs);
  }
}
