import { DurableObject } from 'cloudflare:workers';
import type { KeyInfo, KeySettings } from '../../protocol/admin/keys.ts';
import type { Dimension } from '../../protocol/admin/ledger.ts';
import type { Env } from '../env.ts';
import type { Key, NewKey, Secret } from '../keys/store.ts';
import type { ProviderLoad } from './providers.ts';
import { KEY_ID, PROVIDER } from './row.ts';
import type { Books } from './store/books.ts';
import type { CaptureStatus } from './store/captures.ts';
import { type Counters, readCounters } from './store/counters.ts';
import { Keeper } from './store/keeper.ts';
import { type Filter, listChanges, listRecords } from './store/search.ts';
import { readSeries, type Series, type SeriesWindow } from './store/series.ts';
import { findOwned } from './store/stored.ts';
import { sumUsage } from './store/usage.ts';
import type { StoredTarget } from './types.ts';
import {
  type CallersReply,
  type CapturedExchange,
  type CaptureScope,
  isRefusal,
  type Notices,
  type Refusal,
} from './wire.ts';

/**
 * The one owner of keys, limits, budgets and records, so that one call checks a key, admits and opens a record.
 * What comes in bulk goes in and out as JSON text, which costs less than RPC's own encoding.
 */
export class Ledger extends DurableObject<Env> {
  readonly #keeper = new Keeper(this.ctx, this.env);

  override alarm(): Promise<void> {
    return this.#keeper.alarm();
  }

  /** Takes a Batch and gives a BatchReply. */
  write(batch: string): string {
    return JSON.stringify(this.#keeper.transact((books) => books.write(JSON.parse(batch))));
  }

  identify(hashes: string[]): CallersReply {
    return this.#keeper.transact(({ keys, notices }) => ({
      callers: hashes.map((hash) => keys.identify(hash)),
      notices,
    }));
  }

  findStored(keyId: number, ids: string[]): (StoredTarget | null)[] {
    return this.#keeper.transact(({ sql }) => ids.map((id) => findOwned(sql, keyId, id)));
  }

  #describe(keys: Key[]): KeyInfo[] {
    return this.#keeper.transact(({ meters, running }) => {
      const open = Map.groupBy(running.all(), ({ row }) => row[KEY_ID]);
      return keys.map((key) => meters.describe(key, open.get(key.id) ?? []));
    });
  }

  #changeKey(change: (books: Books) => Key | Refusal): KeyInfo | Refusal {
    const key = this.#keeper.transact(change);
    return isRefusal(key) ? key : (this.#describe([key])[0] as KeyInfo);
  }

  async listKeys(): Promise<KeyInfo[]> {
    return this.#describe((await this.#keeper.folded()).keys.list());
  }

  addKeys(added: NewKey[]): number | Refusal {
    return this.#keeper.transact(({ keys }) => keys.add(added));
  }

  updateKey(name: string, settings: Partial<KeySettings>): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.update(name, settings));
  }

  rotateKey(name: string, secret: Secret, graceMs: number): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.rotate(name, secret, graceMs));
  }

  revokeKey(name: string): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.revoke(name));
  }

  providerLoads(): Map<string, ProviderLoad> {
    return this.#keeper.transact(({ drained, running }) => {
      const loads = new Map(drained.value.map((name) => [name, { drained: true, running: 0 }]));
      for (const { row, reserved } of running.all()) {
        const name = row[PROVIDER];
        if (name === null || !reserved) continue;
        const load = loads.get(name) ?? { drained: false, running: 0 };
        loads.set(name, { ...load, running: load.running + 1 });
      }
      return loads;
    });
  }

  setDrained(provider: string, isDrained: boolean): Notices {
    return this.#keeper.transact((books) => {
      const others = books.drained.value.filter((name) => name !== provider);
      books.drained.value = isDrained ? [...others, provider] : others;
      return books.notices;
    });
  }

  /** Gives a Row, or null. */
  getRequest(id: string): string {
    const { running, records } = this.#keeper.books;
    return JSON.stringify(running.get(id)?.row ?? records.select('WHERE id = ?', id)[0] ?? null);
  }

  /** Gives Rows. */
  async listRequests(filter: Filter, limit: number, beforeId?: string): Promise<string> {
    return JSON.stringify(await listRecords(this.#keeper.books, filter, limit, beforeId));
  }

  lastSeq(): number {
    return this.#keeper.books.records.lastSeq;
  }

  /** Gives Changes. */
  async listChanges(filter: Filter, limit: number, afterSeq: number, untilSeq: number): Promise<string> {
    return JSON.stringify(await listChanges(this.#keeper.books, filter, limit, afterSeq, untilSeq));
  }

  /** Gives UsageRows. */
  async sumUsage(filter: Filter, by: Dimension[]): Promise<string | Refusal> {
    const rows = await sumUsage(await this.#keeper.folded(), filter, by);
    return isRefusal(rows) ? rows : JSON.stringify(rows);
  }

  async readSeries(window: SeriesWindow): Promise<Series> {
    return readSeries((await this.#keeper.folded()).sql, window);
  }

  async readCounters(): Promise<Counters & { running: number; bytes: number }> {
    const { sql, running } = await this.#keeper.folded();
    return { ...readCounters(sql), running: running.size, bytes: sql.databaseSize };
  }

  captureStatus(): CaptureStatus {
    return this.#keeper.transact(({ captures }) => captures.status());
  }

  startCapture(scope: CaptureScope): Notices | Refusal {
    return this.#keeper.transact(
      (books) => books.keys.missing(scope.key) ?? books.captures.start(scope) ?? books.notices,
    );
  }

  stopCapture(purge: boolean): Notices {
    return this.#keeper.transact((books) => {
      books.captures.stop(purge);
      return books.notices;
    });
  }

  addCapture(exchange: CapturedExchange): void {
    this.#keeper.transact(({ captures }) => captures.add(exchange));
  }

  readCaptures(afterSeq: number): { text: string; lastSeq: number } {
    return this.#keeper.transact(({ captures }) => captures.page(afterSeq));
  }
}
