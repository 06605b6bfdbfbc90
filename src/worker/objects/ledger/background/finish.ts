import type { LedgerRecord, Outcome } from '../../../../protocol/record.ts';
import type { Ending } from '../../../apis/responses/ending.ts';
import { knownUse, type StoredRow, toRecord } from '../../../ledger/row.ts';
import type { Charge } from '../../../ledger/types.ts';
import { assumedUse } from '../../../usage/assumed.ts';
import { count, detailsOf, NO_USAGE, totalOf, UNAVAILABLE } from '../../../usage/counts.ts';
import { costOf } from '../../../usage/price.ts';
import type { Job } from './jobs.ts';

const OUTCOMES: Record<Ending['status'], Outcome> = {
  completed: 'ok',
  incomplete: 'ok',
  cancelled: 'cancelled',
  failed: 'provider_error',
};

/** A background response's record once it is over and, if its use is still unknown, the least that it is charged. */
export function finishJob(
  row: StoredRow,
  { price, advance }: Job,
  ending: Ending | null,
  endedMs: number,
): { record: LedgerRecord; held?: Charge } {
  const interim = toRecord(row);
  const totalMs = endedMs - advance.startedMs;
  const assumed = assumedUse(knownUse(row), advance, totalMs);
  if (!ending) return { record: interim, held: assumed };
  const record: LedgerRecord = {
    ...interim,
    outcome: OUTCOMES[ending.status],
    finish_reason: ending.finishReason,
    timing: { ...interim.timing, total_ms: totalMs },
    error: ending.status === 'failed' ? { code: 'provider_error', message: 'The background response failed.' } : null,
  };
  const report = ending.usage;
  if (report?.input !== undefined && report.output !== undefined) {
    const [input, output] = [count(report.input, 'provider_reported'), count(report.output, 'provider_reported')];
    const counts = { input_tokens: input, output_tokens: output, total_tokens: totalOf(input, output, true) };
    const usage = { ...NO_USAGE, ...counts, ...detailsOf(report) };
    return { record: { ...record, usage, cost_usd: costOf(usage, price) } };
  }
  if (ending.status === 'failed' && interim.usage.output_tokens.value === null) {
    return { record: { ...record, usage: NO_USAGE, cost_usd: UNAVAILABLE } };
  }
  return { record, held: assumed };
}
