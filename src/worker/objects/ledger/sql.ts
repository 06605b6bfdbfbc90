const MAX_BOUND_PARAMETERS = 100;

/** Runs `head VALUES (...), (...) tail` with as many rows to a statement as its parameters allow. */
export function insertRows(sql: SqlStorage, head: string, rows: readonly unknown[][], tail = ''): void {
  const width = rows[0]?.length ?? 1;
  const perStatement = Math.floor(MAX_BOUND_PARAMETERS / width);
  const tuple = `(${'?,'.repeat(width - 1)}?)`;
  for (let at = 0; at < rows.length; at += perStatement) {
    const part = rows.slice(at, at + perStatement);
    const values = ([] as unknown[]).concat(...part);
    sql.exec(`${head} VALUES ${`${tuple},`.repeat(part.length - 1)}${tuple} ${tail}`, ...values);
  }
}

/** Conditions joined by AND, with their parameters. Only values may come from a caller. */
export class Where {
  readonly #terms: string[] = [];
  readonly values: unknown[] = [];

  and(term: string, ...values: unknown[]): this {
    this.#terms.push(term);
    this.values.push(...values);
    return this;
  }

  toString(): string {
    return this.#terms.join(' AND ') || 'true';
  }
}

/** Lets waiting requests through in the middle of a long job. */
export function yieldToRequests(): Promise<void> {
  return scheduler.wait(0);
}
