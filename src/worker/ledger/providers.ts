import type { Env, Scope } from '../env.ts';
import { hearNotices } from './notices.ts';
import { ledger } from './stub.ts';
import { writer } from './writer.ts';

export interface ProviderLoad {
  drained: boolean;
  running: number;
}

/** Open records and drain state by provider; one with neither is left out. */
export async function providerLoads(env: Env): Promise<Map<string, ProviderLoad>> {
  return ledger(env).providerLoads();
}

/** Takes effect at once in this isolate, and in others with their next reply from the ledger. */
export async function setDrained(scope: Scope, provider: string, drained: boolean): Promise<ProviderLoad> {
  const { env } = scope;
  hearNotices(await ledger(env).setDrained(provider, drained));
  // A request can be at the provider while its record still waits in this batch.
  await writer.join(scope).reply;
  return (await providerLoads(env)).get(provider) ?? { drained, running: 0 };
}
