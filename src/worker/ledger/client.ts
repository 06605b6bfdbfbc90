import type { LedgerRecord } from '../../protocol/record.ts';
import type { Scope } from '../env.ts';
import type { Admission, Caller, Capture, StoredTarget } from './types.ts';

export const LEASE_RENEWAL_MS = 20_000;

/** Whether the provider may be called before the verdict: no limits, and good in the last 10 s. */
export function mayOverlap(_caller: Caller): boolean {
  return true;
}

/**
 * Resolves, with any x-ratelimit-* headers, once the key is confirmed, the request admitted and the record durable.
 * Rejects with a GatewayError otherwise; settleRecord still follows.
 */
export async function openRecord(
  _scope: Scope,
  _caller: Caller,
  _record: LedgerRecord,
  _admission: Admission | null,
): Promise<Record<string, string> | undefined> {
  return undefined;
}

/** Extends the lease of an open record, and moves it to the provider that the record now names. */
export function renewRecord(_scope: Scope, _caller: Caller, _record: LedgerRecord): void {}

/** Writes the finished record and its log line, and charges once. Calls waitUntil itself, and never rejects. */
export async function settleRecord(
  _scope: Scope,
  _caller: Caller,
  _record: LedgerRecord,
  _capture?: Capture,
): Promise<void> {}

/** Remembers which key and target own these response and item ids. Calls waitUntil itself, and never rejects. */
export async function rememberStored(
  _scope: Scope,
  _caller: Caller,
  _ids: string[],
  _target: StoredTarget,
): Promise<void> {}

/** The target of each id, or null where it is unknown or another key's. */
export async function findStored(_scope: Scope, _caller: Caller, ids: string[]): Promise<(StoredTarget | null)[]> {
  return ids.map(() => null);
}

// Every reply from the ledger carries the following, so they are known once a caller has been authenticated.

export function isCapturing(_keyName: string, _model: string | null): boolean {
  return false;
}

export function isDrained(_provider: string): boolean {
  return false;
}

/** A secret of this deployment, for the keyed hashes in traces. */
export function traceKey(): string {
  return '';
}
