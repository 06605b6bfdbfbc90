import type { Caller } from './types.ts';

const FRESH_MS = 10_000;
const OUTAGE_GRACE_MS = 5 * 60_000;
const MAX_KNOWN_CALLERS = 10_000;

interface Known {
  readonly token: string;
  caller: Caller;
  confirmedMs: number;
}

// By the token itself, in memory only, so that a request pays for no hash.
const byToken = new Map<string, Known>();
const bySecretId = new Map<number, Known>();
let changedMs = 0;

function forget({ token, caller }: Known): void {
  byToken.delete(token);
  bySecretId.delete(caller.secretId);
}

export function knownCaller(token: string): Caller | undefined {
  return byToken.get(token)?.caller;
}

export function rememberCaller(token: string, caller: Caller): void {
  const [oldest] = byToken.values();
  if (oldest && byToken.size >= MAX_KNOWN_CALLERS) forget(oldest);
  const known = { token, caller, confirmedMs: Date.now() };
  byToken.set(token, known);
  bySecretId.set(caller.secretId, known);
}

/** Takes the ledger's latest word on a secret; null means it is no longer good. */
export function updateCaller(secretId: number, caller: Caller | null): void {
  const known = bySecretId.get(secretId);
  if (!known) return;
  if (!caller) {
    forget(known);
    return;
  }
  known.caller = caller;
  known.confirmedMs = Date.now();
}

/** A key was changed through this isolate, so what it remembers of any key must be confirmed before use. */
export function markCallersStale(): void {
  changedMs = Date.now();
}

function confirmedWithin(caller: Caller, withinMs: number): boolean {
  const known = bySecretId.get(caller.secretId);
  if (!known) return false;
  const now = Date.now();
  const { validUntilMs } = known.caller;
  return now - known.confirmedMs < withinMs && (validUntilMs === null || now < validUntilMs);
}

export function isFresh(caller: Caller): boolean {
  return confirmedWithin(caller, Math.min(FRESH_MS, Date.now() - changedMs));
}

/** Whether a key is served while the ledger is down. */
export function survivesOutage(caller: Caller): boolean {
  return confirmedWithin(caller, OUTAGE_GRACE_MS) && !bySecretId.get(caller.secretId)?.caller.limited;
}
