import type { Scope } from '../env.ts';
import { TOO_LATE, within } from '../timeout.ts';
import { LEDGER_TIMEOUT_MS } from './stub.ts';

/** A batch that is this late in leaving, or in coming back, has lost the request that was sending it. */
const ORPHANED_AFTER_MS = 750;

export interface Joined<Load, Reply> {
  readonly load: Load;
  readonly reply: Promise<Reply>;
}

interface Batch<Load, Reply> {
  readonly load: Load;
  /** The promise of the request that is sending it. */
  reply: Promise<Reply> | undefined;
  orphanedMs: number;
  /** One for each other request that waits for it. Awaiting another request's promise costs several times as much. */
  readonly followers: ((reply: Reply) => void)[];
}

interface BatcherOptions<Load, Reply> {
  empty(): Load;
  /** Must not reject, and must be safe to repeat. */
  send(scope: Scope, load: Load): Promise<Reply>;
  /** The least time between two batches, at this moment. */
  gapMs(): number;
}

/**
 * Joins the calls of an isolate's requests. The first request of a batch sends it. The platform may kill that request,
 * and its timer and its call with it, so the others keep time too, and the first to find the batch late sends it.
 */
export class Batcher<Load, Reply> {
  readonly #options: BatcherOptions<Load, Reply>;
  #filling: Batch<Load, Reply> | undefined;
  #sentMs = 0;

  constructor(options: BatcherOptions<Load, Reply>) {
    this.#options = options;
  }

  /** The batch that leaves next. Add to its load before awaiting anything, and await its reply. */
  join(scope: Scope): Joined<Load, Reply> {
    if (this.#filling) return { load: this.#filling.load, reply: this.#follow(scope, this.#filling) };
    const batch = { load: this.#options.empty(), reply: undefined, orphanedMs: 0, followers: [] };
    this.#filling = batch;
    return { load: batch.load, reply: this.#lead(scope, batch, this.#waitMs()) };
  }

  /** The same, for a request that will not wait. Following a batch is dear, so it does that only if nobody else does. */
  loadFor(scope: Scope): Load {
    const filling = this.#filling;
    if (filling?.followers.length && Date.now() < filling.orphanedMs) return filling.load;
    const { load, reply } = this.join(scope);
    if (filling) scope.ctx.waitUntil(reply);
    return load;
  }

  #waitMs(): number {
    const gapMs = this.#options.gapMs();
    return Math.max(0, Math.min(gapMs, this.#sentMs + gapMs - Date.now()));
  }

  #lead(scope: Scope, batch: Batch<Load, Reply>, waitMs: number): Promise<Reply> {
    batch.orphanedMs = Date.now() + waitMs + ORPHANED_AFTER_MS;
    // Even a wait of 0 lets the request's own bytes leave first. Where the ledger shares this thread, as it does in a
    // local run, its commit would hold them up.
    const reply: Promise<Reply> = scheduler.wait(waitMs).then(async () => {
      // This request was only late, and another has taken over.
      if (batch.reply !== reply) return this.#keepTime(scope, batch);
      if (this.#filling === batch) this.#filling = undefined;
      this.#sentMs = Date.now();
      batch.orphanedMs = this.#sentMs + LEDGER_TIMEOUT_MS + ORPHANED_AFTER_MS;
      const answer = await this.#options.send(scope, batch.load);
      for (const follower of batch.followers) follower(answer);
      return answer;
    });
    batch.reply = reply;
    scope.ctx.waitUntil(reply);
    return reply;
  }

  /** A timer costs a twentieth of a small request, and nearly every batch is back long before one would matter. */
  #follow(scope: Scope, batch: Batch<Load, Reply>): Promise<Reply> {
    return new Promise((resolve) => {
      let isAnswered = false;
      batch.followers.push((reply) => {
        isAnswered = true;
        resolve(reply);
      });
      const keepTime = (): void => {
        if (!isAnswered) resolve(this.#keepTime(scope, batch));
      };
      if (scope.soon) scope.soon(keepTime);
      else keepTime();
    });
  }

  async #keepTime(scope: Scope, batch: Batch<Load, Reply>): Promise<Reply> {
    for (;;) {
      const awaited = batch.reply as Promise<Reply>;
      let isDead = false;
      try {
        const reply = await within(Math.max(0, batch.orphanedMs - Date.now()), awaited);
        if (reply !== TOO_LATE) return reply;
      } catch {
        // The runtime may reject the promise of a request that it has killed.
        isDead = true;
      }
      if (batch.reply === awaited && (isDead || Date.now() >= batch.orphanedMs)) return this.#lead(scope, batch, 0);
    }
  }
}
