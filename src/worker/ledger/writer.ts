import type { LedgerRecord } from '../../protocol/record.ts';
import type { Env } from '../env.ts';
import { asGatewayError } from '../errors.ts';
import { hearCaller } from '../keys/known-callers.ts';
import { Batcher, type Pending } from './batcher.ts';
import { logRequest } from './log-line.ts';
import { hearNotices } from './notices.ts';
import { queueForRetry } from './retries.ts';
import { type Row, type Settlement, toRow } from './row.ts';
import { askLedger, writeBatch } from './stub.ts';
import type { Caller } from './types.ts';
import { type Ask, type Batch, type BatchReply, emptyBatch } from './wire.ts';

const GAP_PER_REQUEST_MS = 2;
const MAX_GAP_MS = 24;

let openRequests = 0;

export function countOpenRequests(change: 1 | -1): void {
  openRequests = Math.max(0, openRequests + change);
}

/**
 * A record, and the reading and redacting that it still needs. That is done for a whole batch as it leaves, where it
 * delays no reply and runs much faster back to back. `fillIn` may run in another request, so it does no I/O.
 */
export interface Draft {
  readonly record: LedgerRecord;
  fillIn(): void;
  /** Once filled in: the reply is over and the provider's work is not. */
  readonly runsOn: boolean;
}

interface Load extends Batch {
  opened: [draft: Draft, caller: Caller, ask: Ask | null][];
  ended: [draft: Draft, keyId: number][];
}

function rowOf(draft: Draft, keyId: number): Row {
  try {
    draft.fillIn();
  } catch (error) {
    // One record's fault must not cost the others in its batch.
    asGatewayError(error);
  }
  return toRow(draft.record, keyId);
}

function settlementOf(draft: Draft, keyId: number): Settlement {
  const row = rowOf(draft, keyId);
  return draft.runsOn ? [...row, true] : row;
}

async function send(env: Env, { opened, ended, ...batch }: Load): Promise<BatchReply | undefined> {
  batch.opens = opened.map(([draft, caller, ask]) => [caller.secretId, rowOf(draft, caller.id), ask]);
  batch.settles = ended.map(([draft, keyId]) => settlementOf(draft, keyId));
  const answer = askLedger(() => writeBatch(env, batch));
  for (const [{ record }] of ended) logRequest(record);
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
 * This isolate's writes. A call to the ledger costs more than a whole request, so the more requests are open, the
 * further apart the calls go; a lone request waits for nothing. The reply is undefined when the ledger is down.
 */
export const writer = new Batcher({
  empty: (): Load => ({ ...emptyBatch(), opened: [], ended: [] }),
  send,
  gapMs: () => Math.min(MAX_GAP_MS, Math.max(0, openRequests - 1) * GAP_PER_REQUEST_MS),
});

/** Has the batch's reply describe a secret's key, and gives its place among the reply's callers. */
export function askAbout({ load }: PendingBatch, secretId: number): number {
  const place = load.secretIds.indexOf(secretId);
  return place >= 0 ? place : load.secretIds.push(secretId) - 1;
}
