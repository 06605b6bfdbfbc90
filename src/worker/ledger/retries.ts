import type { Env } from '../env.ts';

export async function retryLedgerWrites(_batch: MessageBatch, _env: Env): Promise<void> {}
