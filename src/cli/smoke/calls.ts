import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Catalog, OpenAiProvider } from '../../protocol/catalog.ts';
import type { LedgerRecord } from '../../protocol/record.ts';
import { type Gateway, tokenFromEnvironment } from '../gateway.ts';
import { note } from '../output.ts';

const KEY_LIFE_MS = 3_600_000;
const RECORD_WAIT_MS = 5000;

/** Calls `use` with a caller key: the one of `iop dev`, IOP_API_KEY, or one made for the purpose and then revoked. */
export async function withCallerKey<Result>(gateway: Gateway, use: (key: string) => Promise<Result>): Promise<Result> {
  const known = gateway.devKey ?? tokenFromEnvironment('IOP_API_KEY');
  if (known) return use(known);
  const name = `smoke-${randomBytes(4).toString('hex')}`;
  const expires_at = new Date(Date.now() + KEY_LIFE_MS).toISOString();
  note(`IOP_API_KEY is not set, so the key ${name} is made on ${gateway.url} for this call.`, 'dim');
  const { key } = await gateway.call('createKey', { body: { name, expires_at } });
  try {
    return await use(key);
  } finally {
    await gateway.call('revokeKey', { params: { name } });
  }
}

/** A request's record, which is completed just after its reply. */
export async function endedRecord(gateway: Gateway, id: string): Promise<LedgerRecord | undefined> {
  for (const deadline = Date.now() + RECORD_WAIT_MS; Date.now() < deadline; await sleep(50)) {
    const record = await gateway.call('getRequest', { params: { id } }).catch(() => undefined);
    if (record && record.outcome !== 'running') return record;
  }
  return undefined;
}

/** The name and provider of `model` at `url`, if the catalog has a target there. */
export function targetAt(
  catalog: Catalog,
  model: string,
  url: string,
): { model: string; provider: OpenAiProvider } | undefined {
  const targets = Object.hasOwn(catalog.models, model) ? catalog.models[model]?.targets : [];
  for (const target of targets ?? []) {
    const provider = catalog.providers[target.provider];
    if (provider?.type === 'openai' && provider.url === url) return { model: target.model ?? model, provider };
  }
  return undefined;
}

/** The direct call's credentials, from this environment. A provider's own go only to that provider's URL. */
export function directHeaders(
  provider: OpenAiProvider | undefined,
  keyVariable: string | undefined,
): Record<string, string> {
  const value = (name: string | undefined): string | undefined => name && tokenFromEnvironment(name);
  const key = value(keyVariable ?? provider?.api_key_secret);
  const id = value(provider?.access?.client_id_secret);
  const secret = value(provider?.access?.client_secret_secret);
  return {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(id && secret && { 'cf-access-client-id': id, 'cf-access-client-secret': secret }),
  };
}
