import type { Totals } from '../../../protocol/admin/ledger.ts';
import { NO_BIN, TOTALS } from './measures.ts';
import { NO_NAME } from './rollups.ts';

type Route = { model: string | null; provider: string | null };

export type Counter = Route & Totals & { key: string; outcome: string };

/** How many requests took up to 2 ** `octave` ms, and more than half that; `ms` is their sum. */
export type LatencyBin = Route & { octave: number; requests: number; ms: number };

export interface Counters {
  totals: Counter[];
  firstByte: LatencyBin[];
  duration: LatencyBin[];
}

const ROUTE = `nullif(known_model, ${NO_NAME}) AS model, nullif(provider, ${NO_NAME}) AS provider`;

/** Sums since the ledger began. Fold first. */
export function readCounters(sql: SqlStorage): Counters {
  const latency = (name: string): LatencyBin[] =>
    sql
      .exec<LatencyBin>(
        `SELECT ${ROUTE}, ${name}_octave AS octave, total(requests) AS requests, total(${name}_ms) AS ms
         FROM latencies WHERE octave <> ${NO_BIN} GROUP BY known_model, provider, octave`,
      )
      .toArray();
  return {
    totals: sql.exec<Counter>(`SELECT key, ${ROUTE}, outcome, ${TOTALS} FROM counters`).toArray(),
    firstByte: latency('first_byte'),
    duration: latency('total'),
  };
}
