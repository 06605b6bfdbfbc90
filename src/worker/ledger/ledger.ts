import { DurableObject } from 'cloudflare:workers';
import type { KeyInfo, KeySettings } from '../../protocol/admin/keys.ts';
import type { Env } from '../env.ts';
import type { Key, NewKey, Secret } from '../keys/store.ts';
import type { ProviderLoad } from './providers.ts';
import { KEY_ID, PROVIDER, type Row } from './row.ts';
import { Books } from './store/books.ts';
import { migrate } from './store/schema.ts';
import { findOwned } from './store/stored.ts';
import type { StoredTarget } from './types.ts';
import { type CallersReply, isRefusal, type Notices, type Refusal } from './wire.ts';

/** The one owner of keys, limits, budgets and records, so that one call checks a key, admits and opens a record. */
export class Ledger extends DurableObject<Env> {
  #books: Books | undefined;

  /** Memory changes along with the tables, so when they roll back it is dropped, and rebuilt from them. */
  #transact<T>(work: (books: Books) => T): T {
    const { storage } = this.ctx;
    if (!this.#books) migrate(storage);
    try {
      return storage.transactionSync(() => {
        this.#books ??= new Books(storage.sql);
        return work(this.#books);
      });
    } catch (error) {
      this.#books = undefined;
      throw error;
    }
  }

  /** Takes a Batch and gives a BatchReply, as JSON text, which costs less than RPC's own encoding. */
  write(batch: string): string {
    return JSON.stringify(this.#transact((books) => books.write(JSON.parse(batch))));
  }

  identify(hashes: string[]): CallersReply {
    return this.#transact(({ keys, notices }) => ({ callers: hashes.map((hash) => keys.identify(hash)), notices }));
  }

  findStored(keyId: number, ids: string[]): (StoredTarget | null)[] {
    return this.#transact(({ sql }) => ids.map((id) => findOwned(sql, keyId, id)));
  }

  #describe(keys: Key[]): KeyInfo[] {
    return this.#transact(({ meters, running }) => {
      const open = Map.groupBy(running.all(), ({ row }) => row[KEY_ID]);
      return keys.map((key) => meters.describe(key, open.get(key.id) ?? []));
    });
  }

  #changeKey(change: (books: Books) => Key | Refusal): KeyInfo | Refusal {
    const key = this.#transact(change);
    return isRefusal(key) ? key : (this.#describe([key])[0] as KeyInfo);
  }

  listKeys(): KeyInfo[] {
    return this.#describe(this.#transact(({ keys }) => keys.list()));
  }

  addKeys(added: NewKey[]): number | Refusal {
    return this.#transact(({ keys }) => keys.add(added));
  }

  updateKey(name: string, settings: Partial<KeySettings>): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.update(name, settings));
  }

  rotateKey(name: string, secret: Secret, graceMs: number): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.rotate(name, secret, graceMs));
  }

  revokeKey(name: string): KeyInfo | Refusal {
    return this.#changeKey(({ keys }) => keys.revoke(name));
  }

  providerLoads(): Map<string, ProviderLoad> {
    return this.#transact(({ drained, running }) => {
      const loads = new Map(drained.value.map((name) => [name, { drained: true, running: 0 }]));
      for (const { row, reserved } of running.all()) {
        const name = row[PROVIDER];
        if (name === null || !reserved) continue;
        const load = loads.get(name) ?? { drained: false, running: 0 };
        loads.set(name, { ...load, running: load.running + 1 });
      }
      return loads;
    });
  }

  setDrained(provider: string, isDrained: boolean): Notices {
    return this.#transact((books) => {
      const others = books.drained.value.filter((name) => name !== provider);
      books.drained.value = isDrained ? [...others, provider] : others;
      return books.notices;
    });
  }

  getRequest(id: string): Row | undefined {
    return this.#transact(({ running, records }) => running.get(id)?.row ?? records.select('WHERE id = ?', id)[0]);
  }
}
