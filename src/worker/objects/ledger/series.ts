import type { SeriesPoint, Totals } from '../../../protocol/admin/ledger.ts';
import { DAY_MS, floorTo, HOUR_MS, MINUTE_MS } from '../../ledger/time.ts';
import { addTotals, BINS_PER_OCTAVE, NO_BIN, TOTALS_OF_ROLLUPS, zeroTotals } from './measures.ts';
import { SERIES_HOURS, SERIES_MINUTES } from './rollups.ts';

const WINDOWS = {
  '1h': { steps: 60, stepMs: MINUTE_MS, table: SERIES_MINUTES.table },
  '24h': { steps: 24, stepMs: HOUR_MS, table: SERIES_HOURS.table },
  '7d': { steps: 56, stepMs: 3 * HOUR_MS, table: SERIES_HOURS.table },
  '30d': { steps: 30, stepMs: DAY_MS, table: SERIES_HOURS.table },
};

export type SeriesWindow = keyof typeof WINDOWS;

export interface Series {
  step_s: number;
  points: SeriesPoint[];
  total: SeriesPoint;
}

type Bin = Totals & { at: number; bin: number };

/** The middle of the bin that holds the quantile, which is within 10% of it. `bins` are in order. */
function quantileMs(bins: Bin[], quantile: number): number | null {
  const timed = bins.filter(({ bin, requests }) => bin !== NO_BIN && requests > 0);
  let remaining = quantile * timed.reduce((sum, { requests }) => sum + requests, 0);
  for (const { bin, requests } of timed) {
    remaining -= requests;
    if (remaining <= 0) return Math.round(2 ** ((bin - 0.5) / BINS_PER_OCTAVE));
  }
  return null;
}

function pointOf(atMs: number, bins: Bin[]): SeriesPoint {
  const totals = zeroTotals();
  for (const bin of bins) addTotals(totals, bin);
  const at = new Date(atMs).toISOString();
  return { at, ...totals, first_byte_p50_ms: quantileMs(bins, 0.5), first_byte_p95_ms: quantileMs(bins, 0.95) };
}

/** The last point is the step now under way. Fold first. */
export function readSeries(sql: SqlStorage, window: SeriesWindow): Series {
  const { steps, stepMs, table } = WINDOWS[window];
  const sinceMs = floorTo(Date.now(), stepMs) - (steps - 1) * stepMs;
  const query = `SELECT start_ms / ${stepMs} * ${stepMs} AS at, first_byte_bin AS bin, ${TOTALS_OF_ROLLUPS}
    FROM ${table} WHERE start_ms >= ? AND start_ms < ? GROUP BY bin, at ORDER BY bin`;
  const bins = sql.exec<Bin>(query, sinceMs, sinceMs + steps * stepMs).toArray();
  const byStep = Map.groupBy(bins, ({ at }) => at);
  const starts = Array.from({ length: steps }, (_, step) => sinceMs + step * stepMs);
  return {
    step_s: stepMs / 1000,
    points: starts.map((atMs) => pointOf(atMs, byStep.get(atMs) ?? [])),
    total: pointOf(sinceMs, bins),
  };
}
