import type { KeySettings } from '../../../../protocol/admin/keys.ts';
import type { Secret } from '../../../ledger/queries.ts';
import type { Caller } from '../../../ledger/types.ts';
import type { Refusal } from '../../../ledger/wire.ts';

const UNRESTRICTED: KeySettings = {
  team: null,
  models: null,
  rpm: null,
  tpm: null,
  concurrency: null,
  priority: null,
  budget_tokens: null,
  budget_usd: null,
  period: null,
  expires_at: null,
  principal_header: null,
};

export interface Key {
  id: number;
  name: string;
  settings: KeySettings;
  hint: string | null;
  created_ms: number;
  revoked_ms: number | null;
}

export interface NewKey extends Secret {
  name: string;
  settings: Partial<KeySettings>;
}

export interface Credential {
  key: Key;
  caller: Caller;
}

type KeyRow = Omit<Key, 'settings'> & { settings: string };

function toKey(row: KeyRow): Key {
  return { ...row, settings: { ...UNRESTRICTED, ...JSON.parse(row.settings) } };
}

function toCaller({ id, name, settings }: Key, secretId: number, graceEndMs: number | null): Caller {
  const ends = [graceEndMs, settings.expires_at === null ? null : Date.parse(settings.expires_at)].filter(
    (ms) => ms !== null,
  );
  const reserves = (settings.tpm ?? settings.budget_tokens ?? settings.budget_usd) !== null;
  return {
    id,
    secretId,
    validUntilMs: ends.length > 0 ? Math.min(...ends) : null,
    name,
    team: settings.team,
    models: settings.models,
    principalHeader: settings.principal_header,
    priority: settings.priority,
    needsPrice: settings.budget_usd !== null,
    limited: reserves || (settings.rpm ?? settings.concurrency) !== null,
    reserves,
  };
}

function noSuchKey(name: string): Refusal {
  return { refused: 'not_found', message: `No key in use is named ${JSON.stringify(name)}.` };
}

/** Keys and the hashes of their secrets, in the Ledger object. Rows are never deleted, so no id is used twice. */
export class KeyStore {
  readonly #sql: SqlStorage;
  readonly #bySecretId = new Map<number, Credential>();

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  /** Undefined unless the secret is good at this moment. */
  credential(secretId: number): Credential | undefined {
    const credential = this.#bySecretId.get(secretId) ?? this.#load(secretId);
    const validUntilMs = credential?.caller.validUntilMs ?? null;
    return validUntilMs === null || Date.now() < validUntilMs ? credential : undefined;
  }

  #load(secretId: number): Credential | undefined {
    const [row] = this.#sql.exec<KeyRow & { valid_until_ms: number | null }>(
      `SELECT keys.*, valid_until_ms FROM secrets JOIN keys ON keys.id = key_id
       WHERE secrets.id = ? AND revoked_ms IS NULL`,
      secretId,
    );
    if (!row) return undefined;
    const key = toKey(row);
    const credential = { key, caller: toCaller(key, secretId, row.valid_until_ms) };
    this.#bySecretId.set(secretId, credential);
    return credential;
  }

  #secret(sha256: string): { id: number; key_id: number } | undefined {
    const [secret] = this.#sql.exec<{ id: number; key_id: number }>(
      'SELECT id, key_id FROM secrets WHERE sha256 = ?',
      sha256,
    );
    return secret;
  }

  identify(sha256: string): Caller | null {
    const secret = this.#secret(sha256);
    return (secret && this.credential(secret.id)?.caller) ?? null;
  }

  list(): Key[] {
    return this.#sql.exec<KeyRow>('SELECT * FROM keys ORDER BY revoked_ms IS NOT NULL, name, id').toArray().map(toKey);
  }

  #named(name: string): Key | undefined {
    const [row] = this.#sql.exec<KeyRow>('SELECT * FROM keys WHERE name = ? AND revoked_ms IS NULL', name.normalize());
    return row && toKey(row);
  }

  find(name: string): Key | Refusal {
    return this.#named(name) ?? noSuchKey(name);
  }

  missing(name: string | null): Refusal | undefined {
    return name === null || this.#named(name) ? undefined : noSuchKey(name);
  }

  /** Adds all or none, and gives how many were new. One that is there with the same name and hash is left alone. */
  add(keys: NewKey[]): number | Refusal {
    const fresh = new Map<string, NewKey>();
    const hashes = new Set<string>();
    for (const key of keys) {
      const [named, secret] = [this.#named(key.name), this.#secret(key.sha256)];
      if ((named && named.id === secret?.key_id) || fresh.get(key.name)?.sha256 === key.sha256) continue;
      if (named || fresh.has(key.name)) {
        return { refused: 'conflict', message: `Another key is named "${key.name}". Pick another name, or rotate it.` };
      }
      if (secret || hashes.has(key.sha256)) {
        return { refused: 'conflict', message: `The hash of "${key.name}" is that of another key, or a revoked one.` };
      }
      fresh.set(key.name, key);
      hashes.add(key.sha256);
    }
    for (const { name, settings, hint, sha256 } of fresh.values()) {
      const insert = 'INSERT INTO keys (name, settings, hint, created_ms) VALUES (?, ?, ?, ?) RETURNING id';
      const { id } = this.#sql.exec<{ id: number }>(insert, name, JSON.stringify(settings), hint, Date.now()).one();
      this.#addSecret(id, sha256);
    }
    return fresh.size;
  }

  #addSecret(keyId: number, sha256: string): void {
    this.#sql.exec('INSERT INTO secrets (sha256, key_id) VALUES (?, ?)', sha256, keyId);
  }

  #change(name: string, change: (key: Key) => Partial<Key>): Key | Refusal {
    const before = this.#named(name);
    if (!before) return noSuchKey(name);
    const key = { ...before, ...change(before) };
    const update = 'UPDATE keys SET settings = ?, hint = ?, revoked_ms = ? WHERE id = ?';
    this.#sql.exec(update, JSON.stringify(key.settings), key.hint, key.revoked_ms, key.id);
    this.#bySecretId.clear();
    return key;
  }

  update(name: string, settings: Partial<KeySettings>): Key | Refusal {
    return this.#change(name, (key) => ({ settings: { ...key.settings, ...settings } }));
  }

  /** No earlier secret outlives the grace period, and none has its own made longer. */
  rotate(name: string, { sha256, hint }: Secret, graceMs: number): Key | Refusal {
    return this.#change(name, ({ id }) => {
      this.#sql.exec(
        'UPDATE secrets SET valid_until_ms = ?1 WHERE key_id = ?2 AND (valid_until_ms IS NULL OR valid_until_ms > ?1)',
        Date.now() + graceMs,
        id,
      );
      this.#addSecret(id, sha256);
      return { hint };
    });
  }

  revoke(name: string): Key | Refusal {
    return this.#change(name, () => ({ revoked_ms: Date.now() }));
  }
}
