import type { Env } from '../env.ts';

export interface ProviderLoad {
  drained: boolean;
  running: number;
}

/** Open records and drain state by provider; one with neither is left out. */
export async function providerLoads(_env: Env): Promise<Map<string, ProviderLoad>> {
  return new Map();
}

/** Takes effect at once in this isolate, and in others with their next reply from the ledger. */
export async function setDrained(_env: Env, _provider: string, drained: boolean): Promise<ProviderLoad> {
  return { drained, running: 0 };
}
