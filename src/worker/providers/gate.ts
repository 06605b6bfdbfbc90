import { DurableObject } from 'cloudflare:workers';
import type { Env } from '../env.ts';
import { Line, type Turn } from './line.ts';

export const SLOT_LEASE_MS = 45_000;
const SWEEP_MS = 250;

/** One provider's `max_concurrency`, for all isolates. Leases live in memory and expire, so nothing is stored. */
export class ProviderGate extends DurableObject<Env> {
  readonly #line = new Line(SLOT_LEASE_MS);
  #sweeping = false;

  /** Resolves when the request has a slot, or will not get one within `waitMs`. */
  acquire(id: string, key: string, limit: number, waitMs: number): Promise<Turn> {
    this.#line.limit = limit;
    return new Promise((answer) => {
      const now = Date.now();
      this.#line.join(key, { id, untilMs: now + waitMs, answer }, now);
      this.#keepSweeping();
    });
  }

  renew(id: string): void {
    this.#line.renew(id, Date.now());
    this.#keepSweeping();
  }

  release(id: string): void {
    this.#line.leave(id, Date.now());
  }

  /** The pending timer also keeps the object from hibernating, which would drop its leases. */
  #keepSweeping(): void {
    if (this.#sweeping || this.#line.isIdle) return;
    this.#sweeping = true;
    setTimeout(() => {
      this.#sweeping = false;
      this.#line.expire(Date.now());
      this.#keepSweeping();
    }, SWEEP_MS);
  }
}
