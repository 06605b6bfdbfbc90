import { ID, type Row } from '../row.ts';
import type { Charge, Records } from './records.ts';

/** Long enough to miss one renewal. */
export const LEASE_MS = 45_000;
/** A row holds 2 MB. */
const MAX_ENTRIES_PER_SLOT = 100;

/** `reserved` is null for a request that was not admitted, and so holds no slot of its key's. */
export type Entry = [row: Row, reserved: Charge | null];

export interface Open {
  row: Row;
  readonly reserved: Charge | null;
  leaseEndMs: number;
  readonly slot: { readonly number: number; unsettled: number };
}

/**
 * Open records. They live in memory, and a batch's worth share one row of the journal from which memory is rebuilt.
 * A row whose records have all ended is overwritten by a later batch, which saves deleting it.
 */
export class Running {
  readonly #sql: SqlStorage;
  readonly #byId = new Map<string, Open>();
  #freeSlots: number[] = [];
  #lastSlot = 0;

  constructor(sql: SqlStorage, records: Records) {
    this.#sql = sql;
    for (const { slot, entries } of sql.exec<{ slot: number; entries: string }>(
      'SELECT * FROM journal ORDER BY slot',
    )) {
      const unsettled = (JSON.parse(entries) as Entry[]).filter(([row]) => !records.find(row[ID]));
      if (unsettled.length > 0) this.#hold(slot, unsettled);
      else this.#freeSlots.push(slot);
      this.#lastSlot = slot;
    }
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: string): Open | undefined {
    return this.#byId.get(id);
  }

  all(): Open[] {
    return [...this.#byId.values()];
  }

  #hold(number: number, entries: Entry[]): void {
    const slot = { number, unsettled: entries.length };
    const leaseEndMs = Date.now() + LEASE_MS;
    for (const [row, reserved] of entries) this.#byId.set(row[ID], { row, reserved, leaseEndMs, slot });
  }

  add(entries: Entry[]): void {
    for (let at = 0; at < entries.length; at += MAX_ENTRIES_PER_SLOT) {
      const part = entries.slice(at, at + MAX_ENTRIES_PER_SLOT);
      const slot = this.#freeSlots.pop() ?? ++this.#lastSlot;
      this.#sql.exec('INSERT OR REPLACE INTO journal VALUES (?, ?)', slot, JSON.stringify(part));
      this.#hold(slot, part);
    }
  }

  renew(row: Row): void {
    const open = this.#byId.get(row[ID]);
    if (open) Object.assign(open, { row, leaseEndMs: Date.now() + LEASE_MS });
  }

  remove({ row, slot }: Open): void {
    this.#byId.delete(row[ID]);
    if (--slot.unsettled === 0) this.#freeSlots.push(slot.number);
  }

  /** Drops the rows that wait to be overwritten. */
  tidy(): void {
    this.#sql.exec(
      'DELETE FROM journal WHERE slot IN (SELECT value FROM json_each(?))',
      JSON.stringify(this.#freeSlots),
    );
    this.#freeSlots = [];
  }
}
