import { ALL_WELL, type HealthView } from '../../capacity/outages.ts';
import { newToken } from '../../credentials.ts';
import {
  COST_USD,
  ID,
  KEY_ID,
  OUTCOME,
  type Row,
  type Settlement,
  STARTED_MS,
  STILL_RUNNING,
  TOTAL_TOKENS,
} from '../../ledger/row.ts';
import {
  type Batch,
  type BatchReply,
  INVALID_KEY,
  isRefusal,
  type Notices,
  type Opening,
  type Verdict,
} from '../../ledger/wire.ts';
import { Captures } from './captures.ts';
import { Meters } from './keys/meters.ts';
import { KeyStore } from './keys/store.ts';
import { NoticeLeases } from './notice-leases.ts';
import { Records } from './records.ts';
import { Rollups } from './rollups.ts';
import { LEASE_MS, type Open, Running } from './running.ts';
import { Saved } from './state.ts';
import { rememberOwners } from './stored.ts';

const MAX_EARLY_SETTLES = 10_000;
const NOTHING = { tokens: 0, usd: 0 };
/** For an open that is sent again because the reply that refused it was lost. */
const REFUSED_BEFORE: Verdict = {
  refused: 'rate_limit_exceeded',
  message: 'This key has reached one of its limits.',
  headers: { 'retry-after': '1' },
};

/** The ledger's tables with what memory holds of them, and the life of a record: opened, then settled or abandoned. */
export class Tables {
  readonly sql: SqlStorage;
  readonly keys: KeyStore;
  readonly rollups: Rollups;
  readonly records: Records;
  readonly running: Running;
  readonly meters: Meters;
  readonly captures: Captures;
  readonly drained: Saved<string[]>;
  /** The gate's, kept here to be passed on. */
  readonly health: Saved<HealthView>;
  readonly leases: NoticeLeases;
  /** Records that started before this may have been deleted. */
  readonly prunedBeforeMs: Saved<number>;
  readonly upkeepDueMs: Saved<number>;
  readonly #traceKey: Saved<string>;
  readonly #noticesVersion: Saved<number>;
  /** Records settled without having been opened. Their open may yet arrive, and must then do nothing. */
  readonly #earlySettles = new Set<string>();

  constructor(sql: SqlStorage) {
    this.sql = sql;
    this.keys = new KeyStore(sql);
    this.rollups = new Rollups(sql);
    this.records = new Records(sql, this.rollups.foldedSeq);
    this.prunedBeforeMs = new Saved(sql, 'pruned_before_ms', 0);
    const hasEnded = (row: Row): boolean => row[STARTED_MS] < this.prunedBeforeMs.value || !!this.records.find(row[ID]);
    this.running = new Running(sql, hasEnded);
    this.meters = new Meters(sql, this.running.all(), () => this.fold());
    this.captures = new Captures(sql);
    this.drained = new Saved<string[]>(sql, 'drained', []);
    this.upkeepDueMs = new Saved(sql, 'upkeep_due_ms', 0);
    this.#traceKey = new Saved(sql, 'trace_key', '');
    this.health = new Saved(sql, 'health', ALL_WELL);
    this.#noticesVersion = new Saved(sql, 'notices_version', 0);
    this.leases = new NoticeLeases(this.#traceKey.value !== '', Date.now());
    this.#traceKey.value ||= newToken('trace');
  }

  get notices(): Notices {
    return {
      version: this.#noticesVersion.value,
      traceKey: this.#traceKey.value,
      drained: this.drained.value,
      capture: this.captures.scope,
      health: this.health.value,
    };
  }

  /** Call after an operator's change. Versions follow the clock, so that they go on rising in a restored store. */
  reviseNotices(): Notices {
    this.#noticesVersion.value = Math.max(this.#noticesVersion.value + 1, Date.now());
    return this.notices;
  }

  get unfolded(): number {
    return this.records.lastSeq - this.rollups.foldedSeq;
  }

  fold(atMost = this.unfolded): void {
    this.rollups.fold(this.rollups.foldedSeq + Math.min(atMost, this.unfolded));
  }

  /** Settles come first, so that what they free is there for the opens. */
  write(batch: Batch): BatchReply {
    const now = Date.now();
    this.#settle(batch.settles, now);
    const opens: Open[] = [];
    const verdicts = batch.opens.map((opening) => this.#open(opening, opens, now));
    this.running.add(opens);
    if (batch.renewals.length > 0) this.running.renew(batch.renewals, now + LEASE_MS);
    if (batch.ownerships.length > 0) rememberOwners(this.sql, batch.ownerships);
    if (batch.sender) this.leases.grant(batch.sender, now);
    const callers = batch.secretIds.map((secretId) => this.keys.credential(secretId)?.caller ?? null);
    return { verdicts, callers, notices: this.notices };
  }

  #open([secretId, row, ask]: Opening, opens: Open[], now: number): Verdict {
    const credential = this.keys.credential(secretId);
    if (!credential) return INVALID_KEY;
    const { key, caller } = credential;
    const verdict: Verdict =
      ask && caller.models && !caller.models.includes(ask[0])
        ? { refused: 'model_not_found', message: `There is no model "${ask[0]}", or this key may not use it.` }
        : null;
    if (this.#earlySettles.has(row[ID])) return verdict;
    const repeated = this.running.get(row[ID]);
    if (repeated) return verdict ?? (ask && !repeated.reserved ? REFUSED_BEFORE : null);
    if (verdict || !ask) {
      opens.push({ row, reserved: null, leaseEndMs: now + LEASE_MS });
      return verdict;
    }
    const reservation = caller.reserves ? { tokens: ask[1], usd: ask[2] ?? 0 } : NOTHING;
    const admission = this.meters.of(key.id).admit(key.settings, ask, reservation, now);
    opens.push({ row, reserved: isRefusal(admission) ? null : reservation, leaseEndMs: now + LEASE_MS });
    return admission;
  }

  #settle(settlements: Settlement[], now: number): void {
    const fresh = new Map<string, Row>();
    for (const settlement of settlements) {
      const stillRunning = settlement[STILL_RUNNING];
      const row = (stillRunning ? settlement.slice(0, STILL_RUNNING) : settlement) as Row;
      const open = this.#close(row);
      if (!open && (fresh.has(row[ID]) || !this.#makeRoomFor(row))) continue;
      let [tokens, usd] = [row[TOTAL_TOKENS] ?? 0, row[COST_USD] ?? 0];
      if (stillRunning && open?.reserved) {
        [tokens, usd] = [Math.max(tokens, open.reserved.tokens), Math.max(usd, open.reserved.usd)];
        this.records.appendHeld(row, { tokens, usd });
      } else fresh.set(row[ID], row);
      this.meters.of(row[KEY_ID]).charge(row[STARTED_MS], tokens, usd, now);
    }
    if (fresh.size > 0) this.records.append([...fresh.values()]);
  }

  /** Frees what a record holds, if it is open. */
  #close(row: Row): Open | undefined {
    const open = this.running.remove(row[ID]);
    if (open?.reserved) this.meters.of(row[KEY_ID]).release(open.reserved);
    return open;
  }

  /** For a record that is not open: false if it has been settled before. An abandoned one gives way, charge and all. */
  #makeRoomFor(row: Row): boolean {
    const earlier = this.records.find(row[ID]);
    if (!earlier) {
      const [oldest] = this.#earlySettles;
      if (oldest && this.#earlySettles.size >= MAX_EARLY_SETTLES) this.#earlySettles.delete(oldest);
      this.#earlySettles.add(row[ID]);
      return true;
    }
    if (earlier.outcome !== 'abandoned') return false;
    this.rollups.fold(earlier.seq);
    this.rollups.unfold(earlier.seq);
    this.records.delete(earlier.seq);
    this.meters.of(row[KEY_ID]).recount();
    return true;
  }

  /** Ends the records whose Worker has stopped renewing them. What they used is unknown, so they pay their reservation. */
  sweep(): void {
    const now = Date.now();
    for (const open of this.running.all()) {
      if (open.leaseEndMs > now) continue;
      this.#close(open.row);
      if (this.records.find(open.row[ID])) continue;
      const row: Row = [...open.row];
      row[OUTCOME] = 'abandoned';
      this.records.appendHeld(row, open.reserved ?? NOTHING);
      this.meters.of(row[KEY_ID]).recount();
    }
  }
}
