import type { Env } from '../env.ts';
import { hearCaller } from '../keys/known-callers.ts';
import { Batcher, type Pending } from './batcher.ts';
import { hearNotices } from './notices.ts';
import { queueForRetry } from './retries.ts';
import { askLedger, writeBatch } from './stub.ts';
import { type Batch, type BatchReply, emptyBatch } from './wire.ts';

const MAX_GAP_MS = 8;
const OPEN_REQUESTS_PER_GAP_MS = 4;

let openRequests = 0;

export function countOpenRequests(change: 1 | -1): void {
  openRequests = Math.max(0, openRequests + change);
}

async function send(env: Env, batch: Batch): Promise<BatchReply | undefined> {
  const reply = await askLedger(() => writeBatch(env, batch));
  if (!reply) {
    await queueForRetry(env, batch);
    return undefined;
  }
  hearNotices(reply.notices);
  for (const [place, secretId] of batch.secretIds.entries()) hearCaller(secretId, reply.callers[place] ?? null);
  return reply;
}

export type PendingBatch = Pending<Batch, BatchReply | undefined>;

/**
 * This isolate's writes. A call to the ledger costs more than a whole request, so a busy isolate spaces its calls,
 * while a lone request waits for nothing. The reply is undefined when the ledger is down.
 */
export const writer = new Batcher({
  empty: emptyBatch,
  send,
  gapMs: () => Math.min(MAX_GAP_MS, Math.floor(openRequests / OPEN_REQUESTS_PER_GAP_MS)),
});

/** Has the batch's reply describe a secret's key, and gives its place among the reply's callers. */
export function askAbout({ load }: PendingBatch, secretId: number): number {
  const place = load.secretIds.indexOf(secretId);
  return place >= 0 ? place : load.secretIds.push(secretId) - 1;
}
