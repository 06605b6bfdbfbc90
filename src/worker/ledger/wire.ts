// What the Worker and the Ledger object say to each other. During a deploy either may be the newer, so only add fields.
import type { HealthView } from '../capacity/outages.ts';
import { type ErrorCode, GatewayError } from '../errors.ts';
import type { Row, Settlement } from './row.ts';
import type { Caller, Capture, StoredTarget } from './types.ts';

/** A GatewayError as a value, because an error loses its class on the way through RPC. */
export interface Refusal {
  refused: ErrorCode;
  message: string;
  headers?: Record<string, string>;
}

export function isRefusal(value: unknown): value is Refusal {
  return typeof value === 'object' && value !== null && 'refused' in value;
}

export function accepted<T>(result: T): Exclude<T, Refusal> {
  if (isRefusal(result)) throw new GatewayError(result.refused, result.message, { headers: result.headers });
  return result as Exclude<T, Refusal>;
}

export const INVALID_KEY: Refusal = {
  refused: 'invalid_api_key',
  message: 'That API key is unknown, revoked or expired. Ask the operator of this gateway for a new one.',
};

/** The most that a request may spend. `usd` is null when its model has no price. */
export type Ask = [model: string, tokens: number, usd: number | null];
export type Opening = [secretId: number, row: Row, ask: Ask | null];

export interface Ownership extends StoredTarget {
  keyId: number;
  ids: string[];
}

export interface CapturedExchange extends Capture {
  id: string;
  key: string;
  model: string | null;
}

/** Writes that may be repeated any number of times, and so may wait in the retry queue. */
export interface DurableWrites {
  settles: Settlement[];
  ownerships: Ownership[];
}

/** An isolate, and the version of the notices by which it has sent everything that the ledger has yet to hear of. */
export type Sender = [isolate: string, noticesVersion: number];

export interface Batch extends DurableWrites {
  sender?: Sender;
  /** Secrets whose keys the reply should describe. */
  secretIds: number[];
  opens: Opening[];
  renewals: Row[];
}

/** Admitted, with any rate limit headers, or refused. */
export type Verdict = null | { headers: Record<string, string> } | Refusal;

export interface CaptureScope {
  key: string | null;
  model: string | null;
  untilMs: number;
}

export function isInScope(scope: CaptureScope | null, key: string, model: string | null): boolean {
  return scope !== null && (scope.key ?? key) === key && (scope.model ?? model) === model;
}

/** What every isolate must know, sent along with each reply. */
export interface Notices {
  /** A higher one is newer: replies can arrive out of order. */
  version: number;
  traceKey: string;
  drained: string[];
  capture: CaptureScope | null;
  health: HealthView;
}

/** An isolate starts no attempt by notices older than this, so after that long a drain holds everywhere. */
export const NOTICES_LEASE_MS = 10_000;

export interface ProviderLoad {
  drained: boolean;
  running: number;
}

export interface CallersReply {
  /** In the order asked; null for one that is not good now. */
  callers: (Caller | null)[];
  notices: Notices;
}

export interface BatchReply extends CallersReply {
  verdicts: Verdict[];
}

export function emptyBatch(): Batch {
  return { secretIds: [], opens: [], renewals: [], settles: [], ownerships: [] };
}
