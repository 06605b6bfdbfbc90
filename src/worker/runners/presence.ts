import type { RunnerConnection } from '../../protocol/admin/runners.ts';
import type { Env } from '../env.ts';

export async function connectedRunners(_env: Env, _provider: string): Promise<RunnerConnection[]> {
  return [];
}
