import type { LedgerRecord, Outcome } from '../../../../protocol/record.ts';
import type { Ending } from '../../../apis/responses/ending.ts';
import type { Charge } from '../../../ledger/types.ts';
import { count, detailsOf, NO_USAGE, totalOf, UNAVAILABLE } from '../../../usage/counts.ts';
import { costOf } from '../../../usage/price.ts';
import type { Job } from './jobs.ts';

/** More than a model makes for one request, so a response that was soon cancelled cannot have used its reservation. */
const MAX_TOKENS_PER_SECOND = 200;

const OUTCOMES: Record<Ending['status'], Outcome> = {
  completed: 'ok',
  incomplete: 'ok',
  cancelled: 'cancelled',
  failed: 'provider_error',
};

/** A background response's record once it is over and, if its use is still unknown, the least that it is charged. */
export function finishJob(
  interim: LedgerRecord,
  { price, advance }: Job,
  ending: Ending | null,
  nowMs: number,
): { record: LedgerRecord; held?: Charge } {
  if (!ending) return { record: interim, held: advance };
  const totalMs = nowMs - advance.startedMs;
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
  if (record.outcome === 'ok') return { record, held: advance };
  const share = Math.min(1, ((totalMs / 1000) * MAX_TOKENS_PER_SECOND) / Math.max(1, advance.tokens));
  return { record, held: { tokens: Math.floor(advance.tokens * share), usd: advance.usd * share } };
}
