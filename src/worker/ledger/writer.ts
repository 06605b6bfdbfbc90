import type { LedgerRecord } from '../../protocol/record.ts';
import type { Env } from '../env.ts';
import { hearCaller } from '../keys/known-callers.ts';
import { Batcher, type Pending } from './batcher.ts';
import { logRequest } from './log-line.ts';
import { hearNotices } from './notices.ts';
import { queueForRetry } from './retries.ts';
import { toRow } from './row.ts';
import { askLedger, writeBatch } from './stub.ts';
import { type Batch, type BatchReply, emptyBatch } from './wire.ts';

const MAX_GAP_MS = 24;

let openRequests = 0;

export function countOpenRequests(change: 1 | -1): void {
  openRequests = Math.max(0, openRequests + change);
}

interface Load extends Batch {
  ended: [record: LedgerRecord, keyId: number][];
}

async function send(env: Env, { ended, ...batch }: Load): Promise<BatchReply | undefined> {
  batch.settles = ended.map(([record, keyId]) => toRow(record, keyId));
  const answer = askLedger(() => writeBatch(env, batch));
  // Lines written back to back cost less than lines written apart.
  for (const [record] of ended) logRequest(record);
  const reply = await answer;
  if (!reply) {
    await queueForRetry(env, batch);
    return undefined;
  }
  hearNotices(reply.notices);
  for (const [place, secretId] of batch.secretIds.entries()) hearCaller(secretId, reply.callers[place] ?? null);
  return reply;
}

export type PendingBatch = Pending<Load, BatchReply | undefined>;

/**
 * This isolate's writes. A call to the ledger costs more than a whole request, so an isolate spaces its calls by a
 * millisecond for each other open request, and a lone request waits for nothing. The reply is undefined when the ledger is down.
 */
export const writer = new Batcher({
  empty: (): Load => ({ ...emptyBatch(), ended: [] }),
  send,
  gapMs: () => Math.min(MAX_GAP_MS, Math.max(0, openRequests - 1)),
});

/** Has the batch's reply describe a secret's key, and gives its place among the reply's callers. */
export function askAbout({ load }: PendingBatch, secretId: number): number {
  const place = load.secretIds.indexOf(secretId);
  return place >= 0 ? place : load.secretIds.push(secretId) - 1;
}
