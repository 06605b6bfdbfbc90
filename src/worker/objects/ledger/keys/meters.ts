import type { KeyInfo } from '../../../../protocol/admin/keys.ts';
import { KEY_ID, STARTED_MS } from '../../../ledger/row.ts';
import { DAY_MS, floorTo, isoOrNull } from '../../../ledger/time.ts';
import type { Charge } from '../../../ledger/types.ts';
import { roundUsd } from '../../../usage/price.ts';
import { KNOWN_TOKENS } from '../measures.ts';
import type { Open } from '../running.ts';
import { Meter, periodStartMs } from './meter.ts';
import type { Key } from './store.ts';
import { SlidingWindow, WINDOW_MS } from './window.ts';

type Ended = { key_id: number; started_ms: number; ended_ms: number | null; admitted: number; tokens: number };

/** The meter of every key. */
export class Meters {
  readonly #sql: SqlStorage;
  readonly #fold: () => void;
  readonly #byKeyId = new Map<number, Meter>();

  /** `fold` brings the `spend` table up to date with the records. */
  constructor(sql: SqlStorage, open: Open[], fold: () => void) {
    this.#sql = sql;
    this.#fold = fold;
    for (const { row, reserved } of open) if (reserved) this.of(row[KEY_ID]).holds.add(reserved);
    this.#replayLastMinute(open);
  }

  /** An idle object loses its memory after ten seconds, well within a rate limit's minute. */
  #replayLastMinute(open: Open[]): void {
    const sinceMs = Date.now() - WINDOW_MS;
    const starts = open.filter(({ reserved }) => reserved).map(({ row }) => [row[KEY_ID], row[STARTED_MS]] as const);
    const ends: [keyId: number, endedMs: number, tokens: number][] = [];
    // Records are written in nearly the order they ended, so a minute's margin is enough.
    for (const { key_id, started_ms, ended_ms, admitted, tokens } of this.#sql.exec<Ended>(
      `SELECT key_id, started_ms, started_ms + total_ms AS ended_ms,
         iif(id IN (SELECT id FROM background), 0, coalesce(held_tokens, ${KNOWN_TOKENS})) AS tokens,
         outcome <> 'rejected' AND detail ->> 2 NOT LIKE '/v1/responses/{id}%' AS admitted FROM records
       WHERE seq > coalesce((SELECT seq FROM records WHERE started_ms + total_ms < ? ORDER BY seq DESC LIMIT 1), 0)`,
      sinceMs - WINDOW_MS,
    )) {
      if (admitted) starts.push([key_id, started_ms]);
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

  #balance(keyId: number, sinceMs: number): Charge {
    this.#fold();
    const query = `SELECT total(charged_tokens) AS tokens, total(charged_usd) AS usd
      FROM spend WHERE key_id = ? AND start_ms >= ?`;
    return this.#sql.exec<{ tokens: number; usd: number }>(query, keyId, sinceMs).one();
  }

  /** A period that was shortened may hold a credit without the charge that it corrected. */
  #spent(keyId: number, sinceMs: number): Charge {
    const { tokens, usd } = this.#balance(keyId, sinceMs);
    return { tokens: Math.max(0, tokens), usd: Math.max(0, usd) };
  }

  /** Call when a charge has been replaced. If it was credited and is now lower, what is left of the credit goes. */
  takeBackSurplus(keyId: number): void {
    const [credit] = this.#sql
      .exec<{ key: string; team: string | null; period: Key['settings']['period'] }>(
        `SELECT key, team, settings ->> 'period' AS period FROM credits JOIN keys ON keys.id = key_id
         WHERE key_id = ? ORDER BY seq DESC LIMIT 1`,
        keyId,
      )
      .toArray();
    if (!credit) return;
    const { tokens, usd } = this.#balance(keyId, periodStartMs(credit.period, Date.now()));
    const surplus = { tokens: Math.min(0, tokens), usd: Math.min(0, roundUsd(usd)) };
    if (surplus.tokens || surplus.usd) this.#writeCredit(keyId, credit.key, credit.team, surplus);
  }

  #writeCredit(keyId: number, name: string, team: string | null, { tokens, usd }: Charge): void {
    const now = Date.now();
    this.#sql.exec('INSERT INTO credits VALUES (NULL, ?, ?, ?, ?, ?, ?)', now, keyId, name, team, tokens, usd);
    this.#sql.exec(
      `INSERT INTO spend VALUES (?1, ?2, -?3, -?4, 0)
       ON CONFLICT DO UPDATE SET charged_tokens = charged_tokens - ?3, charged_usd = charged_usd - ?4`,
      ...[keyId, floorTo(now, DAY_MS), tokens, usd],
    );
    this.of(keyId).recount();
  }

  /**
   * Lowers this period's spending, and gives what was credited; a negative amount raises it. It leaves alone what is
   * charged in advance, which corrects itself.
   */
  credit({ id, name, settings }: Key, amount: Charge): Charge {
    const sinceMs = periodStartMs(settings.period, Date.now());
    const spent = this.#spent(id, sinceMs);
    const allowed = (measure: keyof Charge): number =>
      Math.min(amount[measure], Math.max(0, spent[measure] - this.of(id).advanced(measure, sinceMs)));
    const credited = { tokens: allowed('tokens'), usd: roundUsd(allowed('usd')) };
    if (credited.tokens || credited.usd) this.#writeCredit(id, name, settings.team, credited);
    return credited;
  }

  describe({ id, name, settings, hint, created_ms, revoked_ms }: Key, open: Open[]): KeyInfo {
    const spent = this.#spent(id, periodStartMs(settings.period, Date.now()));
    const [latest] = this.#sql.exec<{ last_used_ms: number }>(
      'SELECT last_used_ms FROM spend WHERE key_id = ? AND last_used_ms > 0 ORDER BY start_ms DESC LIMIT 1',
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
      spent_usd: roundUsd(spent.usd),
      reserved_tokens: meter?.holds.sum('tokens') ?? 0,
      reserved_usd: roundUsd(meter?.holds.sum('usd') ?? 0),
      running: meter?.holds.count ?? 0,
    };
  }
}
