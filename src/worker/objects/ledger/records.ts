import { ROW_COLUMNS, type Row, type StoredRow } from '../../ledger/row.ts';
import type { Charge } from '../../ledger/types.ts';
import { insertRows } from './sql.ts';

export const STORED_COLUMNS = `${ROW_COLUMNS}, held_tokens, held_usd`;

const INSERT = `INSERT INTO records (seq, ${ROW_COLUMNS})`;

/** Ended records. `seq` numbers them in the order they were written, and no number is used twice. */
export class Records {
  readonly #sql: SqlStorage;
  #lastSeq: number;

  /** No record is deleted before it is folded, so `foldedSeq` covers the numbers of those that are gone. */
  constructor(sql: SqlStorage, foldedSeq: number) {
    this.#sql = sql;
    this.#lastSeq = Math.max(foldedSeq, sql.exec<{ seq: number }>('SELECT max(seq) AS seq FROM records').one().seq);
  }

  /** The number of the oldest record that is still kept, or of the next one. */
  get firstSeq(): number {
    const { seq } = this.#sql.exec<{ seq: number | null }>('SELECT min(seq) AS seq FROM records').one();
    return seq ?? this.#lastSeq + 1;
  }

  get lastSeq(): number {
    return this.#lastSeq;
  }

  append(rows: Row[]): void {
    insertRows(
      this.#sql,
      INSERT,
      rows.map((row) => [++this.#lastSeq, ...row]),
    );
  }

  /** Appends a record whose use is unknown, and which is charged `held` in its place. */
  appendHeld(row: Row, held: Charge): void {
    const head = `INSERT INTO records (seq, held_tokens, held_usd, ${ROW_COLUMNS})`;
    insertRows(this.#sql, head, [[++this.#lastSeq, held.tokens, held.usd, ...row]]);
  }

  find(id: string): { seq: number; outcome: string } | undefined {
    const [found] = this.#sql.exec<{ seq: number; outcome: string }>(
      'SELECT seq, outcome FROM records WHERE id = ?',
      id,
    );
    return found;
  }

  /** `clauses` is all that follows the table's name. */
  select(clauses: string, ...values: unknown[]): StoredRow[] {
    return [...this.#sql.exec(`SELECT ${STORED_COLUMNS} FROM records ${clauses}`, ...values).raw()] as StoredRow[];
  }

  delete(seq: number): void {
    this.#sql.exec('DELETE FROM records WHERE seq = ?', seq);
  }
}
