import type { StoredTarget } from '../../ledger/types.ts';
import type { Ownership } from '../../ledger/wire.ts';
import { insertRows } from './sql.ts';

/** The first key to be given an id owns it: a reply that repeats the id gives another key no claim. */
export function rememberOwners(sql: SqlStorage, ownerships: Ownership[]): void {
  const now = Date.now();
  const rows = ownerships.flatMap(({ ids, keyId, model, provider, servedModel }) =>
    ids.map((id) => [id, keyId, model, provider, servedModel, now]),
  );
  insertRows(sql, 'INSERT OR IGNORE INTO stored (id, key_id, model, provider, served_model, created_ms)', rows);
}

export function findOwned(sql: SqlStorage, keyId: number, id: string): StoredTarget | null {
  const [target] = sql.exec<{ model: string; provider: string; servedModel: string }>(
    'SELECT model, provider, served_model AS servedModel FROM stored WHERE id = ? AND key_id = ?',
    id,
    keyId,
  );
  return target ?? null;
}
