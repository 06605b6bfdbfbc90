import { DurableObject } from 'cloudflare:workers';
import type { Env } from '../env.ts';
import { poolOf } from '../runners/stubs.ts';
import type { RunnerToken } from '../runners/wire.ts';

type Row = Record<keyof RunnerToken, string>;

const COLUMNS = 'id, name, providers, created_at';

/** Runner tokens, kept as SHA-256 hashes. */
export class RunnerRegistry extends DurableObject<Env> {
  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    ctx.storage.sql.exec(
      `CREATE TABLE IF NOT EXISTS tokens (
        name TEXT PRIMARY KEY, id TEXT NOT NULL, hash TEXT UNIQUE, providers TEXT NOT NULL, created_at TEXT NOT NULL
      )`,
    );
  }

  /** False if the name is taken. */
  create(name: string, providers: string[], hash: string): boolean {
    const values = [crypto.randomUUID(), name, JSON.stringify(providers), new Date().toISOString(), hash];
    const insert = `INSERT OR IGNORE INTO tokens (${COLUMNS}, hash) VALUES (?, ?, ?, ?, ?) RETURNING ${COLUMNS}`;
    return this.#query(insert, ...values).length > 0;
  }

  list(): RunnerToken[] {
    return this.#query(`SELECT ${COLUMNS} FROM tokens ORDER BY name`);
  }

  find(hash: string): RunnerToken | undefined {
    return this.#query(`SELECT ${COLUMNS} FROM tokens WHERE hash = ?`, hash)[0];
  }

  /** False if there is no such name. The row goes last, so a call that fails on the way can be repeated. */
  async revoke(name: string): Promise<boolean> {
    const [token] = this.#query(`UPDATE tokens SET hash = NULL WHERE name = ? RETURNING ${COLUMNS}`, name);
    if (!token) return false;
    await Promise.all(token.providers.map((provider) => poolOf(this.env, provider).revoke(token.id)));
    this.ctx.storage.sql.exec('DELETE FROM tokens WHERE id = ?', token.id);
    return true;
  }

  #query(sql: string, ...values: string[]): RunnerToken[] {
    const rows = this.ctx.storage.sql.exec<Row>(sql, ...values).toArray();
    return rows.map((row) => ({ ...row, providers: JSON.parse(row.providers) }));
  }
}
