import type { Env } from '../env.ts';

export async function deliverTickets(_batch: MessageBatch, _env: Env): Promise<void> {}
