import { loadCatalog } from '../../catalog/cache.ts';
import type { Env } from '../../env.ts';
import { Books } from './books.ts';
import { expire, pruneStep, shrinkStep } from './retention.ts';
import { BLOCK_RECORDS } from './rollups.ts';
import { LEASE_MS } from './running.ts';
import { migrate } from './schema.ts';
import { breathe } from './sql.ts';
import { DAY_MS, HOUR_MS } from './time.ts';

/** An object holds 10 GB. */
const DEFAULT_MAX_MB = 8000;
const MIN_ALARM_GAP_MS = 5000;
/** Bounds one alarm's work; the next alarm goes on with it. */
const MAX_STEPS_PER_ALARM = 200;

/** Keeps the books: opens them, guards each change with a transaction, and does their upkeep on the alarm. */
export class Keeper {
  readonly #storage: DurableObjectStorage;
  readonly #env: Env;
  #books: Books | undefined;
  #alarmMs = Number.POSITIVE_INFINITY;

  constructor(ctx: DurableObjectState, env: Env) {
    this.#storage = ctx.storage;
    this.#env = env;
    ctx.blockConcurrencyWhile(async () => {
      this.#alarmMs = (await ctx.storage.getAlarm()) ?? Number.POSITIVE_INFINITY;
    });
  }

  /** Memory changes along with the tables, so when they roll back it is dropped, and rebuilt from them. */
  transact<T>(work: (books: Books) => T): T {
    if (!this.#books) migrate(this.#storage);
    try {
      return this.#storage.transactionSync(() => {
        this.#books ??= new Books(this.#storage.sql);
        return work(this.#books);
      });
    } catch (error) {
      this.#books = undefined;
      throw error;
    } finally {
      this.#arm();
    }
  }

  /** For reading, which needs no transaction and so may pause. */
  get books(): Books {
    return this.#books ?? this.transact((books) => books);
  }

  /** The books, with every record so far in the rollups. */
  async folded(): Promise<Books> {
    const { lastSeq } = this.books.records;
    while (this.books.rollups.foldedSeq < lastSeq) {
      this.transact((books) => books.fold(BLOCK_RECORDS));
      if (this.books.rollups.foldedSeq < lastSeq) await breathe();
    }
    return this.books;
  }

  /** Setting the alarm is billed as a row, so it is only ever brought forward, and at most once a lease. */
  #arm(): void {
    const now = Date.now();
    const books = this.#books;
    if (!books || this.#alarmMs <= now + LEASE_MS) return;
    const busy = books.running.size > 0 || books.unfolded >= BLOCK_RECORDS;
    const dueMs = books.running
      .all()
      .reduce((ms, open) => Math.min(ms, open.leaseEndMs), busy ? now + LEASE_MS : books.upkeepDueMs.value);
    const alarmMs = Math.max(dueMs, now + MIN_ALARM_GAP_MS);
    if (alarmMs >= this.#alarmMs) return;
    this.#alarmMs = alarmMs;
    void this.#storage.setAlarm(alarmMs);
  }

  /** Repeats a step until it says that nothing is left, and gives whether it got that far. */
  async #repeat(step: (books: Books) => boolean): Promise<boolean> {
    for (let steps = 0; steps < MAX_STEPS_PER_ALARM; steps++) {
      if (!this.transact(step)) return true;
      await breathe();
    }
    return false;
  }

  async #upkeep(): Promise<void> {
    this.transact((books) => books.sweep());
    const maxBytes = (Number(this.#env.IOP_LEDGER_MAX_MB) || DEFAULT_MAX_MB) * 1e6;
    const isTooBig = (): boolean => this.#storage.sql.databaseSize > maxBytes;
    const isDue = isTooBig() || Date.now() >= this.books.upkeepDueMs.value;
    if (isDue || this.books.unfolded >= BLOCK_RECORDS) await this.folded();
    if (!isDue) return;

    this.transact(expire);
    const { retention_days } = (await loadCatalog(this.#env)).catalog;
    const pruned = await this.#repeat((books) => pruneStep(books, Date.now() - retention_days * DAY_MS));
    if (isTooBig()) console.warn(JSON.stringify({ event: 'ledger_full', bytes: this.#storage.sql.databaseSize }));
    const shrunk = await this.#repeat((books) => isTooBig() && shrinkStep(books));
    this.transact((books) => {
      books.upkeepDueMs.value = Date.now() + (pruned && shrunk ? HOUR_MS : 0);
    });
  }

  async alarm(): Promise<void> {
    this.#alarmMs = 0;
    try {
      await this.#upkeep();
    } finally {
      this.#alarmMs = Number.POSITIVE_INFINITY;
      this.#arm();
    }
  }
}
