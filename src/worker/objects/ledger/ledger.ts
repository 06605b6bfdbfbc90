import { DurableObject } from 'cloudflare:workers';
import type { KeyInfo, KeySettings } from '../../../protocol/admin/keys.ts';
import type { Dimension } from '../../../protocol/admin/ledger.ts';
import type { HealthView } from '../../capacity/outages.ts';
import type { Env } from '../../env.ts';
import type { Counters, Filter, Secret } from '../../ledger/queries.ts';
import { KEY_ID, PROVIDER } from '../../ledger/row.ts';
import { isoOrNull } from '../../ledger/time.ts';
import type { Charge, StoredTarget } from '../../ledger/types.ts';
import {
  type CallersReply,
  type CapturedExchange,
  type CaptureScope,
  isRefusal,
  type Notices,
  type ProviderLoad,
  type Refusal,
  type Sender,
} from '../../ledger/wire.ts';
import { lineOf } from '../capture/line.ts';
import type { CapturePage } from '../capture/store.ts';
import { isSilent } from './background/jobs.ts';
import type { CaptureStatus } from './captures.ts';
import { readCounters } from './counters.ts';
import { Database } from './database.ts';
import type { Key, NewKey } from './keys/store.ts';
import { prepareReport, takeReportPage } from './large-report.ts';
import { listChanges, listRecords } from './search.ts';
import { readSeries, type Series, type SeriesWindow } from './series.ts';
import { claimId, findOwned } from './stored.ts';
import type { Tables } from './tables.ts';
import { rangeOf, sumUsage } from './usage.ts';

/**
 * The one owner of keys, limits, budgets and records, so that one call checks a key, admits and opens a record.
 * What comes in bulk goes in and out as JSON text, which costs less than RPC's own encoding.
 */
export class Ledger extends DurableObject<Env> {
  readonly #database = new Database(this.ctx, this.env);

  override alarm(): Promise<void> {
    return this.#database.alarm();
  }

  /** Takes a Batch and gives a BatchReply. */
  write(batch: string): string {
    return JSON.stringify(this.#database.transact((tables) => tables.write(JSON.parse(batch))));
  }

  identify(hashes: string[], sender?: Sender): CallersReply {
    return this.#database.transact(({ keys, notices, leases }) => {
      if (sender) leases.grant(sender, Date.now());
      return { callers: hashes.map((hash) => keys.identify(hash)), notices };
    });
  }

  findStored(keyId: number, ids: string[]): (StoredTarget | null)[] {
    return this.#database.transact(({ sql }) => ids.map((id) => findOwned(sql, keyId, id)));
  }

  claimStored(keyId: number, id: string, isForTeam: boolean): string | null {
    return this.#database.transact(({ sql }) => claimId(sql, keyId, id, isForTeam));
  }

  #describe(keys: Key[]): KeyInfo[] {
    return this.#database.transact(({ meters, running }) => {
      const open = Map.groupBy(running.all(), ({ row }) => row[KEY_ID]);
      return keys.map((key) => meters.describe(key, open.get(key.id) ?? []));
    });
  }

  #changeKey(change: (tables: Tables) => Key | Refusal): KeyInfo | Refusal {
    const key = this.#database.transact(change);
    return isRefusal(key) ? key : (this.#describe([key])[0] as KeyInfo);
  }

  async listKeys(): Promise<KeyInfo[]> {
    return this.#describe((await this.#database.folded()).keys.list());
  }

  addKeys(added: NewKey[]): number | Refusal {
    return this.#database.transact(({ keys }) => keys.add(added));
  }

  updateKey(name: string, settings: Partial<KeySettings>): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.update(name, settings));
  }

  rotateKey(name: string, secret: Secret, graceMs: number): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.rotate(name, secret, graceMs));
  }

  creditKey(name: string, amount: Charge): { credited: Charge; key: KeyInfo } | Refusal {
    const key = this.#database.transact(({ keys }) => keys.find(name));
    if (isRefusal(key)) return key;
    const credited = this.#database.transact(({ meters }) => meters.credit(key, amount));
    return { credited, key: this.#describe([key])[0] as KeyInfo };
  }

  revokeKey(name: string): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.revoke(name));
  }

  /** `allAware` says that every isolate knows of every drain, and that all it sent before then is in `loads`. */
  providerLoads(): { loads: Map<string, ProviderLoad>; allAware: boolean; notices: Notices } {
    return this.#database.transact(({ drained, running, background, leases, notices }) => {
      const loads = new Map(drained.value.map((name) => [name, { drained: true, running: 0 }]));
      const admitted = running.all().map(({ row, reserved }) => reserved && row[PROVIDER]);
      const inBackground = background.jobs.all().map((job) => (isSilent(job) ? null : job.provider));
      for (const name of [...admitted, ...inBackground]) {
        if (name === null) continue;
        const load = loads.get(name) ?? { drained: false, running: 0 };
        loads.set(name, { ...load, running: load.running + 1 });
      }
      return { loads, allAware: leases.allAreAware(Date.now()), notices };
    });
  }

  setDrained(provider: string, isDrained: boolean): Notices {
    return this.#database.transact((tables) => {
      if (tables.drained.value.includes(provider) === isDrained) return tables.notices;
      const others = tables.drained.value.filter((name) => name !== provider);
      tables.drained.value = isDrained ? [...others, provider] : others;
      const notices = tables.reviseNotices();
      if (isDrained) tables.leases.drained(notices.version);
      return notices;
    });
  }

  setHealth(view: HealthView): void {
    this.#database.transact(({ health }) => {
      if (view.version > health.value.version) health.value = view;
    });
  }

  /** Gives a StoredRow, or null. */
  getRequest(id: string): string {
    const { running, records } = this.#database.tables;
    return JSON.stringify(running.get(id)?.row ?? records.select('WHERE id = ?', id)[0] ?? null);
  }

  /** Gives StoredRows. */
  async listRequests(filter: Filter, limit: number, beforeId?: string): Promise<string> {
    return JSON.stringify(await listRecords(this.#database.tables, filter, limit, beforeId));
  }

  lastSeq(): number {
    return this.#database.tables.records.lastSeq;
  }

  /** Gives Changes. */
  async listChanges(filter: Filter, limit: number, afterSeq: number, untilSeq: number): Promise<string> {
    return JSON.stringify(await listChanges(this.#database.tables, filter, limit, afterSeq, untilSeq));
  }

  /** Gives UsageRows, and the range that they cover. */
  async sumUsage(filter: Filter, by: Dimension[]): Promise<string | Refusal> {
    const tables = await this.#database.folded();
    const [sinceMs, untilMs] = rangeOf(filter, tables.prunedBeforeMs.value);
    const rows = await sumUsage(tables, filter, by);
    if (isRefusal(rows)) return rows;
    const [since, until] = [isoOrNull(sinceMs || null), isoOrNull(filter.untilMs === undefined ? null : untilMs)];
    return JSON.stringify({ rows, since, until });
  }

  async prepareReport(filter: Filter, by: Dimension[]): Promise<number> {
    return prepareReport(await this.#database.folded(), filter, by);
  }

  /** Gives UsageRows; none once all have been taken. */
  takeReportPage(report: number, by: Dimension[]): string {
    return JSON.stringify(this.#database.transact(({ sql }) => takeReportPage(sql, report, by)));
  }

  async readSeries(window: SeriesWindow): Promise<Series> {
    return readSeries((await this.#database.folded()).sql, window);
  }

  async readCounters(): Promise<Counters & { running: number; bytes: number }> {
    const { sql, running } = await this.#database.folded();
    return { ...readCounters(sql), running: running.size, bytes: sql.databaseSize };
  }

  async captureStatus(): Promise<CaptureStatus> {
    await this.#database.archive.expire();
    return this.#database.tables.captures.status();
  }

  async startCapture(scope: CaptureScope): Promise<Notices | Refusal> {
    await this.#database.archive.expire();
    return this.#database.transact(
      (tables) => tables.keys.missing(scope.key) ?? tables.captures.start(scope) ?? tables.reviseNotices(),
    );
  }

  async stopCapture(purge: boolean): Promise<Notices> {
    const notices = this.#database.transact((tables) => {
      tables.captures.stop();
      return tables.reviseNotices();
    });
    if (purge) await this.#database.archive.purge();
    return notices;
  }

  async addCapture(exchange: CapturedExchange): Promise<void> {
    const { archive } = this.#database;
    await archive.upgraded();
    if (this.#database.tables.captures.wants(exchange)) await archive.add(lineOf(exchange), Date.now());
  }

  readCaptures(afterSeq: number): Promise<CapturePage> {
    return this.#database.archive.page(afterSeq);
  }
}
