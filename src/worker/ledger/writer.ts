import type { LedgerRecord } from '../../protocol/record.ts';
import type { Scope } from '../env.ts';
import { Batcher, type Joined } from './batcher.ts';
import { updateCaller } from './known-callers.ts';
import { logRequest } from './log-line.ts';
import { excuseStaleNotices, sender, updateNotices } from './notices.ts';
import { queueForRetry } from './retries.ts';
import { askLedger, writeBatch } from './stub.ts';
import { type Batch, type BatchReply, emptyBatch } from './wire.ts';

const GAP_PER_REQUEST_MS = 2;
const MAX_GAP_MS = 24;
/** An open record is renewed every 20 s, unless its request has been killed. */
const SURELY_DEAD_MS = 60_000;

/** When each open record was last written, oldest first. */
const openRecords = new Map<string, number>();
let unanswered = 0;

export function markOpen(id: string): void {
  openRecords.delete(id);
  openRecords.set(id, Date.now());
}

export function markEnded(id: string): void {
  openRecords.delete(id);
}

function gapMs(): number {
  for (const [id, writtenMs] of openRecords) {
    if (Date.now() - writtenMs < SURELY_DEAD_MS) break;
    openRecords.delete(id);
  }
  return Math.min(MAX_GAP_MS, Math.max(0, openRecords.size - 1) * GAP_PER_REQUEST_MS);
}

interface Load extends Batch {
  /** Logging costs less back to back, so it is done for a whole batch, while that is on its way. */
  unlogged: LedgerRecord[];
}

async function send({ env, ctx }: Scope, { unlogged, ...batch }: Load): Promise<BatchReply | undefined> {
  const askedMs = Date.now();
  // An earlier batch could yet arrive after this one. If its request was killed, drains just wait out the lease.
  batch.sender = sender(unanswered++ === 0);
  const answer = askLedger(() => writeBatch(env, batch));
  for (const record of unlogged.splice(0)) logRequest(record);
  const reply = await answer;
  unanswered--;
  if (!reply) {
    excuseStaleNotices();
    ctx.waitUntil(queueForRetry(env, batch));
    return undefined;
  }
  updateNotices(reply.notices, askedMs);
  for (const [place, secretId] of batch.secretIds.entries()) updateCaller(secretId, reply.callers[place] ?? null);
  return reply;
}

/**
 * This isolate's writes. A call to the ledger costs more than a whole request, so the more requests are open, the
 * further apart the calls go; a lone request waits for nothing. The reply is undefined when the ledger is down.
 */
export const writer = new Batcher({ empty: (): Load => ({ ...emptyBatch(), unlogged: [] }), send, gapMs });

/** Has the batch's reply describe a secret's key, and gives its place among the reply's callers. */
export function askAbout({ load }: Joined<Batch, unknown>, secretId: number): number {
  const place = load.secretIds.indexOf(secretId);
  return place >= 0 ? place : load.secretIds.push(secretId) - 1;
}
