import type { RunnerConnection } from '../../protocol/admin/runners.ts';
import type { Env } from '../env.ts';
import { poolOf } from './pool.ts';

/** The live connections to a provider's pool: all of them, or those made with one token. */
export async function connectedRunners(env: Env, provider: string, tokenId?: string): Promise<RunnerConnection[]> {
  const present = await poolOf(env, provider).presence();
  return present
    .filter((runner) => tokenId === undefined || runner.tokenId === tokenId)
    .map(({ tokenId: _, ...connection }) => ({ provider, ...connection }));
}
