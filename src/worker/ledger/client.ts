import type { LedgerRecord } from '../../protocol/record.ts';
import type { Scope } from '../env.ts';
import { type Row, toRow, type UnknownUse } from './row.ts';
import { askLedger, ledger, ledgerUnavailable } from './stub.ts';
import type { Caller, Capture, Charge, StoredTarget } from './types.ts';
import type { Ask, Batch, EndedResponse, Verdict } from './wire.ts';
import { askAbout, markEnded, markOpen, writer } from './writer.ts';

export const LEASE_RENEWAL_MS = 20_000;

/** What the ledger is to hear of along with a finished record. */
interface Aftermath {
  unknownUse: UnknownUse | undefined;
  ended: EndedResponse | undefined;
  capture: Capture | undefined;
}

function noteOwed(batch: Batch, { id }: LedgerRecord, owed: Charge | undefined): void {
  if (!owed) return;
  batch.owed ??= {};
  batch.owed[id] = owed;
}

/**
 * Has the ledger confirm the key, admit the request and make its record durable, in one call. `caller` is the key as
 * it is now, or null if it is no good. Gives undefined when the ledger is down.
 */
export async function openRecord(
  scope: Scope,
  { id, secretId }: Caller,
  record: LedgerRecord,
  ask: Ask | null,
  owed: Charge | undefined,
): Promise<{ verdict: Verdict; caller: Caller | null } | undefined> {
  markOpen(record.id);
  const batch = writer.join(scope);
  const place = batch.load.opens.push([secretId, toRow(record, id), ask]) - 1;
  noteOwed(batch.load, record, owed);
  const callerPlace = askAbout(batch, secretId);
  const reply = await batch.reply;
  return reply && { verdict: reply.verdicts[place] ?? null, caller: reply.callers[callerPlace] ?? null };
}

/** The key as it is now, with fresh notices: null if it is no good, and undefined when the ledger is down. */
export async function confirmCaller(scope: Scope, { secretId }: Caller): Promise<Caller | null | undefined> {
  const batch = writer.join(scope);
  const place = askAbout(batch, secretId);
  const reply = await batch.reply;
  return reply && (reply.callers[place] ?? null);
}

/** Extends the lease of an open record, and moves it to the provider that the record now names. */
export function renewRecord(scope: Scope, caller: Caller, record: LedgerRecord, owed: Charge | undefined): void {
  markOpen(record.id);
  const load = writer.loadFor(scope);
  load.renewals.push(toRow(record, caller.id));
  noteOwed(load, record, owed);
}

/** For a request that turned out to have no key, and so no record. */
export function dropRecord({ id }: LedgerRecord): void {
  markEnded(id);
}

/**
 * Writes the finished record and its log line, and charges once. For a key with limits, whose next request has to find this one ended,
 * it gives something to await, which never rejects.
 */
export function settleRecord(
  scope: Scope,
  caller: Caller,
  record: LedgerRecord,
  { unknownUse, ended, capture }: Aftermath,
): Promise<unknown> | undefined {
  markEnded(record.id);
  const row: Row = toRow(record, caller.id);
  const { load, reply } = caller.limited ? writer.join(scope) : { load: writer.loadFor(scope), reply: undefined };
  load.settles.push(unknownUse ? [...row, unknownUse] : row);
  load.unlogged.push(record);
  if (ended) load.ended = [...(load.ended ?? []), ended];
  if (capture) {
    // In a call of its own: a capture is large, and must never reach the retry queue.
    const exchange = { ...capture, id: record.id, key: record.key, model: record.model };
    scope.ctx.waitUntil(askLedger(() => ledger(scope.env).addCapture(exchange)));
  }
  return reply;
}

/** Remembers which key and target own these response and item ids. Calls waitUntil itself, and never rejects. */
export async function rememberStored(scope: Scope, caller: Caller, ids: string[], target: StoredTarget): Promise<void> {
  const { load, reply } = writer.join(scope);
  const { model, provider, servedModel } = target;
  load.ownerships.push({ keyId: caller.id, ids, model, provider, servedModel });
  scope.ctx.waitUntil(reply);
  await reply;
}

/** The target of each id, or null where it is unknown or another key's. */
export async function findStored(scope: Scope, caller: Caller, ids: string[]): Promise<(StoredTarget | null)[]> {
  const targets = await askLedger<(StoredTarget | null)[]>(() => ledger(scope.env).findStored(caller.id, ids));
  if (!targets) throw ledgerUnavailable();
  return targets;
}
