export const MAX_WAITING = 256;

export type Turn = 'granted' | 'busy' | 'full' | 'timed_out';

export interface Waiter {
  id: string;
  untilMs: number;
  answer(turn: Turn): void;
}

/** Who holds a provider's slots and who waits. Keys take turns, so that one key's backlog delays no other's. */
export class Line {
  limit = 1;
  readonly #leaseMs: number;
  readonly #leases = new Map<string, number>();
  /** By key, in the order of their turns. */
  readonly #waiting = new Map<string, Waiter[]>();
  #waitingCount = 0;

  constructor(leaseMs: number) {
    this.#leaseMs = leaseMs;
  }

  get isIdle(): boolean {
    return this.#leases.size === 0 && this.#waitingCount === 0;
  }

  join(key: string, waiter: Waiter, nowMs: number): void {
    this.#grant(nowMs);
    if (this.#leases.size >= this.limit && waiter.untilMs <= nowMs) {
      waiter.answer('busy');
      return;
    }
    const own = this.#waiting.get(key) ?? [];
    own.push(waiter);
    this.#waiting.set(key, own);
    this.#waitingCount++;
    this.#grant(nowMs);
    if (this.#waitingCount <= MAX_WAITING) return;
    // A full line sheds from whoever has most in it.
    const longest = [...this.#waiting.values()].reduce((a, b) => (b.length > a.length ? b : a), own);
    this.#remove((other) => other === longest.at(-1), 'full');
  }

  /** Also restores a lease that was lost when the object restarted. */
  renew(id: string, nowMs: number): void {
    this.#leases.set(id, nowMs + this.#leaseMs);
  }

  /** Gives up a slot, or a place in the line. */
  leave(id: string, nowMs: number): void {
    if (this.#leases.delete(id)) this.#grant(nowMs);
    else this.#remove((waiter) => waiter.id === id, 'timed_out');
  }

  expire(nowMs: number): void {
    for (const [id, untilMs] of this.#leases) if (untilMs <= nowMs) this.#leases.delete(id);
    this.#remove((waiter) => waiter.untilMs <= nowMs, 'timed_out');
    this.#grant(nowMs);
  }

  #remove(matches: (waiter: Waiter) => boolean, turn: Turn): void {
    for (const [key, waiters] of this.#waiting) {
      const leaving = waiters.filter(matches);
      if (leaving.length === 0) continue;
      if (leaving.length === waiters.length) this.#waiting.delete(key);
      else
        this.#waiting.set(
          key,
          waiters.filter((waiter) => !leaving.includes(waiter)),
        );
      this.#waitingCount -= leaving.length;
      for (const waiter of leaving) waiter.answer(turn);
    }
  }

  #grant(nowMs: number): void {
    // A key that is put back at the end of the map comes round again in this same loop.
    for (const [key, waiters] of this.#waiting) {
      if (this.#leases.size >= this.limit) return;
      const waiter = waiters.shift() as Waiter;
      this.#waitingCount--;
      this.#waiting.delete(key);
      if (waiters.length) this.#waiting.set(key, waiters);
      this.renew(waiter.id, nowMs);
      waiter.answer('granted');
    }
  }
}
