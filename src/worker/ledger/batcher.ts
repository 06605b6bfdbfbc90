import type { Env, Scope } from '../env.ts';

/** A batch still unsent this long after it was due has lost the request that was to send it. */
const ORPHANED_AFTER_MS = 1000;

export interface Pending<Load, Reply> {
  readonly load: Load;
  /** Every request in the batch waits on this one promise: workerd ends a request that waits on a private one. */
  readonly reply: Promise<Reply>;
}

interface Parcel<Load, Reply> {
  readonly load: Load;
  sent?: Promise<Reply>;
}

interface BatcherOptions<Load, Reply> {
  empty(): Load;
  /** Must not reject. */
  send(env: Env, load: Load): Promise<Reply>;
  /** The least time between two batches, at this moment. */
  gapMs(): number;
}

/** Joins the calls of an isolate's requests. The first request of a batch sends it, and stays alive for it. */
export class Batcher<Load, Reply> {
  readonly #options: BatcherOptions<Load, Reply>;
  #pending: (Pending<Load, Reply> & { parcel: Parcel<Load, Reply> }) | undefined;
  #dueMs = 0;
  #sentMs = 0;

  constructor(options: BatcherOptions<Load, Reply>) {
    this.#options = options;
  }

  /** The batch that leaves next. Add to its load before awaiting anything. */
  join(scope: Scope): Pending<Load, Reply> {
    const now = Date.now();
    if (this.#pending && now < this.#dueMs + ORPHANED_AFTER_MS) return this.#pending;
    const parcel = this.#pending?.parcel ?? { load: this.#options.empty() };
    const gapMs = this.#options.gapMs();
    const waitMs = Math.max(0, Math.min(gapMs, this.#sentMs + gapMs - now));
    this.#dueMs = now + waitMs;
    // Even a wait of 0 lets the request's own bytes leave first. Where the ledger shares this thread, as it does in a
    // local run, its commit would hold them up.
    const reply = scheduler.wait(waitMs).then(() => this.#send(scope.env, parcel));
    this.#pending = { parcel, load: parcel.load, reply };
    scope.ctx.waitUntil(reply);
    return this.#pending;
  }

  /** A request that seemed lost may only have been late, and then two come to send one parcel. */
  #send(env: Env, parcel: Parcel<Load, Reply>): Promise<Reply> {
    if (parcel.sent) return parcel.sent;
    this.#pending = undefined;
    this.#sentMs = Date.now();
    parcel.sent = this.#options.send(env, parcel.load);
    return parcel.sent;
  }
}
