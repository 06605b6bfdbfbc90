import type { Price } from '../../../../protocol/catalog.ts';
import { MINUTE_MS } from '../../../ledger/time.ts';
import type { Reservation } from '../keys/holds.ts';
import type { Advance } from '../keys/meter.ts';

/** A background response that its provider is still working on. */
export interface Job {
  /** Of its record. */
  readonly id: string;
  readonly keyId: number;
  readonly provider: string;
  readonly responseId: string;
  readonly price: Price | undefined;
  /** null if it counts against no limit. */
  reserved: Reservation | null;
  /** What its key is charged until it ends. */
  readonly advance: Advance;
  /** When the provider last said that it was running. */
  heardMs: number;
  /** When to ask next. */
  dueMs: number;
}

const SILENT_AFTER_MS = 10 * MINUTE_MS;

export function isSilent({ heardMs }: Job): boolean {
  return Date.now() - heardMs > SILENT_AFTER_MS;
}

export class Jobs {
  readonly #sql: SqlStorage;
  readonly #byId = new Map<string, Job>();

  constructor(sql: SqlStorage) {
    this.#sql = sql;
    for (const { id, job } of sql.exec<{ id: string; job: string }>('SELECT * FROM background')) {
      this.#byId.set(id, JSON.parse(job));
    }
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: string): Job | undefined {
    return this.#byId.get(id);
  }

  all(): Job[] {
    return [...this.#byId.values()];
  }

  save(job: Job): void {
    this.#sql.exec('INSERT OR REPLACE INTO background VALUES (?, ?)', job.id, JSON.stringify(job));
    this.#byId.set(job.id, job);
  }

  remove({ id }: Job): void {
    this.#sql.exec('DELETE FROM background WHERE id = ?', id);
    this.#byId.delete(id);
  }
}
