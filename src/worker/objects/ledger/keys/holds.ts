import type { Charge } from '../../../ledger/types.ts';

/** The most that a running request may use. */
export interface Reservation extends Charge {
  /** What it counts for against `tpm`, where that is less. */
  readonly likelyTokens?: number | undefined;
  /** Its work may well be over, so it takes no part of `concurrency`. */
  readonly isIdle?: boolean;
}

export type Measure = keyof Charge | 'likelyTokens';

const amountOf = (reservation: Reservation, measure: Measure): number => reservation[measure] ?? reservation.tokens;
const MEASURES: readonly Measure[] = ['tokens', 'usd', 'likelyTokens'];

/** The reservations of one key's running requests. */
export class Holds {
  readonly #held = new Set<Reservation>();
  readonly #sums: Record<Measure, number> = { tokens: 0, usd: 0, likelyTokens: 0 };
  #count = 0;

  get count(): number {
    return this.#count;
  }

  sum(measure: Measure): number {
    return this.#sums[measure];
  }

  add(reservation: Reservation): void {
    if (!reservation.isIdle) this.#count++;
    if (!reservation.tokens) return;
    this.#held.add(reservation);
    for (const measure of MEASURES) this.#sums[measure] += amountOf(reservation, measure);
  }

  /** Takes the very object that was added. */
  remove(reservation: Reservation): void {
    if (!reservation.isIdle) this.#count--;
    if (!this.#held.delete(reservation)) return;
    // Back to a clean zero, so that rounding errors do not pile up.
    for (const measure of MEASURES) {
      this.#sums[measure] = this.#held.size ? this.#sums[measure] - amountOf(reservation, measure) : 0;
    }
  }

  /**
   * Whether, with this one, all the reservations but the largest come to less than `room`. A limit can then be passed
   * by one request at most, and yet one large request does not shut out the small ones.
   */
  fit(reservation: Reservation, measure: Measure, room: number): boolean {
    const sum = this.#sums[measure];
    if (sum < room) return true;
    const amount = amountOf(reservation, measure);
    let largest = amount;
    for (const held of this.#held) largest = Math.max(largest, amountOf(held, measure));
    return sum + amount - largest < room;
  }
}
