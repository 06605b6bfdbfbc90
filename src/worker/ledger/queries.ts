// What the admin API asks of the ledger, and gets back.
import type { RecordFilter, Totals } from '../../protocol/admin/ledger.ts';
import type { StoredRow } from './row.ts';

/** A range of start times, and the exact value that some columns must have. */
export interface Filter {
  sinceMs?: number;
  untilMs?: number;
  equal: Partial<Record<Exclude<keyof RecordFilter, 'since' | 'until' | 'tried'>, string | 1>>;
  /** A provider among the record's attempts. */
  tried?: string;
}

export interface Changes {
  rows: StoredRow[];
  /** Every record up to this one has been looked at. */
  throughSeq: number;
}

type Route = { model: string | null; provider: string | null };

export type Counter = Route & Totals & { key: string; outcome: string };

/** How many requests took up to 2 ** `octave` ms, and more than half that; `ms` is their sum. */
export type LatencyBin = Route & { octave: number; requests: number; ms: number };

export interface Counters {
  totals: Counter[];
  firstByte: LatencyBin[];
  duration: LatencyBin[];
}

/** All that the ledger ever learns of a key's text. */
export interface Secret {
  sha256: string;
  hint: string | null;
}
