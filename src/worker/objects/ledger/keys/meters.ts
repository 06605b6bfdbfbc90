import type { KeyInfo } from '../../../../protocol/admin/keys.ts';
import { KEY_ID, STARTED_MS } from '../../../ledger/row.ts';
import { isoOrNull } from '../../../ledger/time.ts';
import type { Charge } from '../records.ts';
import type { Open } from '../running.ts';
import { Meter, periodStartMs } from './meter.ts';
import type { Key } from './store.ts';
import { SlidingWindow, WINDOW_MS } from './window.ts';

type Ended = { key_id: number; started_ms: number; ended_ms: number | null; outcome: string; tokens: number | null };

/** The meter of every key. */
export class Meters {
  readonly #sql: SqlStorage;
  readonly #fold: () => void;
  readonly #byKeyId = new Map<number, Meter>();

  /** `fold` brings the `spend` table up to date with the records. */
  constructor(sql: SqlStorage, open: Open[], fold: () => void) {
    this.#sql = sql;
    this.#fold = fold;
    for (const { row, reserved } of open) if (reserved) this.of(row[KEY_ID]).hold(reserved);
    this.#replayLastMinute(open);
  }

  /** An idle object loses its memory after ten seconds, well within a rate limit's minute. */
  #replayLastMinute(open: Open[]): void {
    const sinceMs = Date.now() - WINDOW_MS;
    const starts = open.filter(({ reserved }) => reserved).map(({ row }) => [row[KEY_ID], row[STARTED_MS]] as const);
    const ends: [keyId: number, endedMs: number, tokens: number][] = [];
    // Records are written in nearly the order they ended, so a minute's margin is enough.
    for (const { key_id, started_ms, ended_ms, outcome, tokens } of this.#sql.exec<Ended>(
      `SELECT key_id, started_ms, started_ms + total_ms AS ended_ms, outcome, total_tokens AS tokens FROM records
       WHERE seq > coalesce((SELECT seq FROM records WHERE started_ms + total_ms < ? ORDER BY seq DESC LIMIT 1), 0)`,
      sinceMs - WINDOW_MS,
    )) {
      if (outcome !== 'rejected') starts.push([key_id, started_ms]);
      if (ended_ms !== null && tokens) ends.push([key_id, ended_ms, tokens]);
    }
    for (const [keyId, startedMs] of starts.sort((a, b) => a[1] - b[1])) {
      const meter = this.of(keyId);
      meter.requests ??= new SlidingWindow();
      meter.requests.add(startedMs, 1);
    }
    for (const [keyId, endedMs, tokens] of ends.sort((a, b) => a[1] - b[1])) {
      const meter = this.of(keyId);
      meter.tokens ??= new SlidingWindow();
      meter.tokens.add(endedMs, tokens);
    }
  }

  of(keyId: number): Meter {
    let meter = this.#byKeyId.get(keyId);
    if (!meter) {
      meter = new Meter((sinceMs) => this.#spent(keyId, sinceMs));
      this.#byKeyId.set(keyId, meter);
    }
    return meter;
  }

  #spent(keyId: number, sinceMs: number): Charge {
    this.#fold();
    const query = `SELECT total(charged_tokens) AS tokens, total(charged_usd) AS usd
      FROM spend WHERE key_id = ? AND start_ms >= ?`;
    return this.#sql.exec<{ tokens: number; usd: number }>(query, keyId, sinceMs).one();
  }

  describe({ id, name, settings, hint, created_ms, revoked_ms }: Key, open: Open[]): KeyInfo {
    const spent = this.#spent(id, periodStartMs(settings.period, Date.now()));
    const [latest] = this.#sql.exec<{ last_used_ms: number }>(
      'SELECT last_used_ms FROM spend WHERE key_id = ? ORDER BY start_ms DESC LIMIT 1',
      id,
    );
    const lastUsedMs = open.reduce((ms, { row }) => Math.max(ms, row[STARTED_MS]), latest?.last_used_ms ?? 0);
    const meter = this.#byKeyId.get(id);
    return {
      name,
      ...settings,
      hint,
      created_at: new Date(created_ms).toISOString(),
      last_used_at: isoOrNull(lastUsedMs || null),
      revoked_at: isoOrNull(revoked_ms),
      spent_tokens: spent.tokens,
      spent_usd: spent.usd,
      reserved_tokens: meter?.reserved.tokens ?? 0,
      running: meter?.running ?? 0,
    };
  }
}
