import type { CaptureRule } from '../../../protocol/admin/ledger.ts';
import { encodeText, MIB } from '../../bytes.ts';
import { requestTimeMs } from '../../ledger/request-id.ts';
import { DAY_MS } from '../../ledger/time.ts';
import { type CapturedExchange, type CaptureScope, isInScope, type Refusal } from '../../ledger/wire.ts';
import { Saved } from './state.ts';

const CAPTURE_KEPT_MS = DAY_MS;
const MAX_CAPTURED_BYTES = 64 * MIB;
const MAX_CAPTURED_EXCHANGES = 1000;
/** A row holds 2 MB. */
const MAX_LINE_BYTES = 1_900_000;
const PAGE_EXCHANGES = 4;

export interface CaptureStatus {
  rule: CaptureRule | null;
  captured: number;
  bytes: number;
}

function lineOf(exchange: CapturedExchange): { line: string; bytes: number } {
  const { id, key, model, request, response, truncated } = exchange;
  const started_at = new Date(requestTimeMs(id)).toISOString();
  const line = `${JSON.stringify({ id, started_at, key, model, request, response, truncated })}\n`;
  const bytes = encodeText(line).length;
  if (bytes <= MAX_LINE_BYTES) return { line, bytes };
  const half = (text: string): string => text.slice(0, text.length / 2);
  return lineOf({ ...exchange, request: half(request), response: half(response), truncated: true });
}

/** Raw exchanges, and the rule that asks for them. The rule ends by itself, at its time or when the store is full. */
export class Captures {
  readonly #sql: SqlStorage;
  readonly #scope: Saved<CaptureScope | null>;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
    this.#scope = new Saved<CaptureScope | null>(sql, 'capture', null);
  }

  get scope(): CaptureScope | null {
    const scope = this.#scope.value;
    return scope && Date.now() < scope.untilMs ? scope : null;
  }

  status(): CaptureStatus {
    this.expire();
    const query = 'SELECT count(*) AS captured, total(bytes) AS bytes FROM captures';
    const { scope } = this;
    const rule = scope && { key: scope.key, model: scope.model, until: new Date(scope.untilMs).toISOString() };
    return { rule, ...this.#sql.exec<{ captured: number; bytes: number }>(query).one() };
  }

  get #isFull(): boolean {
    const { captured, bytes } = this.status();
    return captured >= MAX_CAPTURED_EXCHANGES || bytes + MAX_LINE_BYTES > MAX_CAPTURED_BYTES;
  }

  start(scope: CaptureScope): Refusal | undefined {
    if (this.#isFull) {
      return { refused: 'conflict', message: 'The capture store is full. Export what you need, then stop with purge.' };
    }
    this.#scope.value = scope;
    return undefined;
  }

  stop(purge: boolean): void {
    this.#scope.value = null;
    if (purge) this.#sql.exec('DELETE FROM captures');
  }

  /** The rule is checked again here, because an isolate may not have heard that it was stopped. */
  add(exchange: CapturedExchange): void {
    const scope = this.#scope.value;
    if (!scope || requestTimeMs(exchange.id) >= scope.untilMs || !isInScope(scope, exchange.key, exchange.model))
      return;
    const { line, bytes } = lineOf(exchange);
    const insert = 'INSERT OR IGNORE INTO captures (id, created_ms, bytes, line) VALUES (?, ?, ?, ?)';
    this.#sql.exec(insert, exchange.id, Date.now(), bytes, line);
    if (this.#isFull) this.stop(false);
  }

  page(afterSeq: number): { text: string; lastSeq: number } {
    this.expire();
    const query = `SELECT seq, line FROM captures WHERE seq > ? ORDER BY seq LIMIT ${PAGE_EXCHANGES}`;
    const rows = this.#sql.exec<{ seq: number; line: string }>(query, afterSeq).toArray();
    return { text: rows.map(({ line }) => line).join(''), lastSeq: rows.at(-1)?.seq ?? afterSeq };
  }

  expire(): void {
    this.#sql.exec('DELETE FROM captures WHERE created_ms <= ?', Date.now() - CAPTURE_KEPT_MS);
  }
}
