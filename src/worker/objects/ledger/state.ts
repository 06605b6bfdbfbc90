/** One small value, kept in memory and in the `state` table. */
export class Saved<T> {
  readonly #sql: SqlStorage;
  readonly #name: string;
  #value: T;

  constructor(sql: SqlStorage, name: string, initial: T) {
    this.#sql = sql;
    this.#name = name;
    const [stored] = sql.exec<{ value: string }>('SELECT value FROM state WHERE name = ?', name);
    this.#value = stored ? JSON.parse(stored.value) : initial;
  }

  get value(): T {
    return this.#value;
  }

  set value(value: T) {
    this.#sql.exec('INSERT OR REPLACE INTO state VALUES (?, ?)', this.#name, JSON.stringify(value));
    this.#value = value;
  }
}
