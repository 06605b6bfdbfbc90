import type { LedgerRecord } from '../../protocol/record.ts';
import type { Scope } from '../env.ts';
import { isFresh, survivesOutage } from '../keys/known-callers.ts';
import { toRow } from './row.ts';
import { askLedger, ledger, ledgerUnavailable } from './stub.ts';
import type { Admission, Caller, Capture, StoredTarget } from './types.ts';
import { type Ask, accepted } from './wire.ts';
import { askAbout, countOpenRequests, type Draft, writer } from './writer.ts';

// Every reply from the ledger carries these, so they are known once a caller has been authenticated.
export { isCapturing, isDrained, traceKey } from './notices.ts';

export const LEASE_RENEWAL_MS = 20_000;

/** Records whose key turned out to be no good. */
const unauthenticated = new WeakSet<LedgerRecord>();

/** Whether the provider may be called before the verdict: no limits, and good in the last 10 s. */
export function mayOverlap(caller: Caller): boolean {
  return !caller.limited && isFresh(caller);
}

function askOf(caller: Caller, admission: Admission): Ask {
  const { model, price, outputCap } = admission;
  const input = caller.reserves ? admission.estimateInputTokens() : 0;
  return [model, input + outputCap, price ? (input * price.input + outputCap * price.output) / 1e6 : null];
}

/**
 * Resolves, with any x-ratelimit-* headers, once the key is confirmed, the request admitted and the record durable.
 * Rejects with a GatewayError otherwise; settleRecord still follows.
 */
export async function openRecord(
  scope: Scope,
  caller: Caller,
  draft: Draft,
  admission: Admission | null,
): Promise<Record<string, string> | undefined> {
  const { record } = draft;
  countOpenRequests(1);
  const ask = admission && askOf(caller, admission);
  const batch = writer.join(scope);
  const place = batch.load.opened.push([draft, caller, ask]) - 1;
  const callerPlace = askAbout(batch, caller.secretId);
  const reply = await batch.reply;
  if (!reply) {
    if (survivesOutage(caller)) return undefined;
    throw ledgerUnavailable();
  }
  const current = reply.callers[callerPlace];
  if (current) record.team = current.team;
  else unauthenticated.add(record);
  return accepted(reply.verdicts[place])?.headers;
}

/** Extends the lease of an open record, and moves it to the provider that the record now names. */
export function renewRecord(scope: Scope, caller: Caller, record: LedgerRecord): void {
  writer.join(scope).load.renewals.push(toRow(record, caller.id));
}

/** Writes the finished record and its log line, and charges once. Calls waitUntil itself, and never rejects. */
export function settleRecord(scope: Scope, caller: Caller, draft: Draft, capture?: Capture): Promise<void> {
  const { record } = draft;
  countOpenRequests(-1);
  if (record.attempts.length === 0 && unauthenticated.has(record)) return Promise.resolve();
  const { load, reply } = writer.join(scope);
  load.ended.push([draft, caller.id]);
  if (capture) {
    // In a call of its own: a capture is large, and must never reach the retry queue.
    const exchange = { ...capture, id: record.id, key: record.key, model: record.model };
    scope.ctx.waitUntil(askLedger(() => ledger(scope.env).addCapture(exchange)));
  }
  // Following another request's promise has a cost, which only those who await this should pay.
  return reply as Promise<unknown> as Promise<void>;
}

/** Remembers which key and target own these response and item ids. Calls waitUntil itself, and never rejects. */
export async function rememberStored(scope: Scope, caller: Caller, ids: string[], target: StoredTarget): Promise<void> {
  const { load, reply } = writer.join(scope);
  const { model, provider, servedModel } = target;
  load.ownerships.push({ keyId: caller.id, ids, model, provider, servedModel });
  await reply;
}

/** The target of each id, or null where it is unknown or another key's. */
export async function findStored(scope: Scope, caller: Caller, ids: string[]): Promise<(StoredTarget | null)[]> {
  const targets = await askLedger<(StoredTarget | null)[]>(() => ledger(scope.env).findStored(caller.id, ids));
  if (!targets) throw ledgerUnavailable();
  return targets;
}
