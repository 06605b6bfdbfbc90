import { ID, type Row } from '../../ledger/row.ts';
import { type Charge, NO_CHARGE } from '../../ledger/types.ts';
import type { Reservation } from './keys/holds.ts';

/** Long enough to miss one renewal. */
export const LEASE_MS = 45_000;
/** A row holds 2 MB. */
const MAX_OPENS_PER_SLOT = 100;

export interface Open {
  row: Row;
  /** null for a request that was not admitted, and so counts against none of its key's limits. */
  readonly reserved: Reservation | null;
  /** The charge if it is abandoned, where that is not its reservation. */
  owed?: Charge | undefined;
  leaseEndMs: number;
}

/** The charge for a request whose use stays unknown. It is never more than was reserved. */
export function owedBy(open: Open | undefined): Charge {
  if (!open?.reserved) return NO_CHARGE;
  const { reserved, owed = reserved } = open;
  return { tokens: Math.min(owed.tokens, reserved.tokens), usd: Math.min(owed.usd, reserved.usd) };
}

interface Slot {
  readonly number: number;
  readonly opens: Set<Open>;
}

/**
 * Open records. They live in memory, and a batch's worth share one row of the journal from which memory is rebuilt.
 * A row whose records have all ended is overwritten by a later batch, which saves deleting it.
 */
export class Running {
  readonly #sql: SqlStorage;
  readonly #byId = new Map<string, { open: Open; slot: Slot }>();
  #freeSlots: number[] = [];
  #lastSlot = 0;

  constructor(sql: SqlStorage, hasEnded: (row: Row) => boolean) {
    this.#sql = sql;
    for (const { slot, opens } of sql.exec<{ slot: number; opens: string }>('SELECT * FROM journal ORDER BY slot')) {
      const unsettled = (JSON.parse(opens) as Open[]).filter(({ row }) => !hasEnded(row));
      if (unsettled.length > 0) this.#hold(slot, unsettled);
      else this.#freeSlots.push(slot);
      this.#lastSlot = slot;
    }
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: string): Open | undefined {
    return this.#byId.get(id)?.open;
  }

  all(): Open[] {
    return Array.from(this.#byId.values(), ({ open }) => open);
  }

  #hold(number: number, opens: Open[]): Slot {
    const slot = { number, opens: new Set(opens) };
    for (const open of opens) this.#byId.set(open.row[ID], { open, slot });
    return slot;
  }

  #save({ number, opens }: Slot): void {
    this.#sql.exec('INSERT OR REPLACE INTO journal VALUES (?, ?)', number, JSON.stringify([...opens]));
  }

  add(opens: Open[]): void {
    for (let at = 0; at < opens.length; at += MAX_OPENS_PER_SLOT) {
      this.#save(this.#hold(this.#freeSlots.pop() ?? ++this.#lastSlot, opens.slice(at, at + MAX_OPENS_PER_SLOT)));
    }
  }

  /** Leases are saved too: the object may sleep, and lose its memory, between one renewal and the next. */
  renew(rows: Row[], owed: Record<string, Charge> | undefined, leaseEndMs: number): void {
    const changed = new Set<Slot>();
    for (const row of rows) {
      const held = this.#byId.get(row[ID]);
      if (!held) continue;
      Object.assign(held.open, { row, leaseEndMs, owed: owed?.[row[ID]] ?? held.open.owed });
      changed.add(held.slot);
    }
    for (const slot of changed) this.#save(slot);
  }

  remove(id: string): Open | undefined {
    const held = this.#byId.get(id);
    if (!held) return undefined;
    this.#byId.delete(id);
    held.slot.opens.delete(held.open);
    if (held.slot.opens.size === 0) this.#freeSlots.push(held.slot.number);
    return held.open;
  }

  /** Drops the rows that wait to be overwritten. */
  tidy(): void {
    const slots = JSON.stringify(this.#freeSlots.splice(0));
    this.#sql.exec('DELETE FROM journal WHERE slot IN (SELECT value FROM json_each(?))', slots);
  }
}
