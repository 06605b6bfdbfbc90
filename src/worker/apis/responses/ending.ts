import type { ReportedUsage } from '../../usage/counts.ts';
import { type Fields, fields, list, text } from '../common/fields.ts';
import { readUsage } from '../common/usage.ts';

const ENDED_STATUSES = ['completed', 'incomplete', 'cancelled', 'failed'] as const;

/** What the ledger needs of a background response that is over. It holds none of the response's text. */
export interface Ending {
  readonly status: (typeof ENDED_STATUSES)[number];
  readonly finishReason: 'stop' | 'tool_calls' | 'length' | null;
  readonly usage: ReportedUsage | undefined;
}

export function isRunning({ status }: Fields): boolean {
  return status === 'in_progress' || status === 'queued';
}

/** For a response that has ended and not failed, in the words of Chat Completions. */
export function finishReasonOf({ status, incomplete_details }: Fields, calledTools: boolean): string {
  if (status === 'completed') return calledTools ? 'tool_calls' : 'stop';
  const reason = text(fields(incomplete_details).reason) ?? String(status);
  return reason === 'max_output_tokens' ? 'length' : reason;
}

export function endingOf(response: Fields): Ending | undefined {
  const status = ENDED_STATUSES.find((known) => known === response.status);
  if (!status) return undefined;
  const reason = finishReasonOf(
    response,
    list(response.output).some((item) => fields(item).call_id),
  );
  const finishReason = reason === 'stop' || reason === 'tool_calls' || reason === 'length' ? reason : null;
  return { status, finishReason, usage: readUsage(response.usage) };
}
