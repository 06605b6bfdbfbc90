import { DurableObject } from 'cloudflare:workers';
import type { Env } from '../../env.ts';

const PAGE_EXCHANGES = 4;

export interface CapturePage {
  text: string;
  lastSeq: number;
}

/**
 * The exchanges that were captured within one hour. SQLite leaves a deleted row's bytes in its files, so nothing here
 * is ever deleted by itself: the whole database goes, on a purge or at its time.
 */
export class CaptureStore extends DurableObject<Env> {
  /** Gives false if the exchange was here already. */
  async add(seq: number, id: string, line: string, expiresMs: number): Promise<boolean> {
    const { storage } = this.ctx;
    if (!this.#hasTable) {
      storage.sql.exec('CREATE TABLE exchanges (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, line TEXT)');
      void storage.setAlarm(Math.max(expiresMs, Date.now()));
    }
    return storage.sql.exec('INSERT OR IGNORE INTO exchanges VALUES (?, ?, ?)', seq, id, line).rowsWritten > 0;
  }

  page(afterSeq: number): CapturePage {
    const query = `SELECT seq, line FROM exchanges WHERE seq > ? ORDER BY seq LIMIT ${PAGE_EXCHANGES}`;
    const rows = this.#hasTable
      ? this.ctx.storage.sql.exec<{ seq: number; line: string }>(query, afterSeq).toArray()
      : [];
    return { text: rows.map(({ line }) => line).join(''), lastSeq: rows.at(-1)?.seq ?? afterSeq };
  }

  erase(): Promise<void> {
    return this.ctx.storage.deleteAll();
  }

  override alarm(): Promise<void> {
    return this.erase();
  }

  get #hasTable(): boolean {
    return this.ctx.storage.sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'exchanges'").toArray().length > 0;
  }
}
