import type { VNode } from 'preact';
import type { Outcome } from '../../../protocol/record.ts';
import { Status, type Tone } from '../../ui/figures.tsx';

export const OUTCOMES: Record<Outcome, { text: string; tone: Tone; meaning?: string }> = {
  running: { text: 'Running', tone: 'busy' },
  ok: { text: 'OK', tone: 'good' },
  rejected: { text: 'Rejected', tone: 'warn' },
  provider_error: { text: 'Provider error', tone: 'bad' },
  run_error: { text: 'Run error', tone: 'bad' },
  cancelled: { text: 'Cancelled', tone: 'idle', meaning: 'The caller left before the reply ended.' },
  truncated: { text: 'Truncated', tone: 'bad', meaning: 'The reply broke off before it was finished.' },
  abandoned: { text: 'Abandoned', tone: 'bad', meaning: 'The Worker stopped before it could record the end.' },
};

export function OutcomeStatus({ outcome }: { outcome: Outcome }): VNode {
  return <Status tone={OUTCOMES[outcome].tone} text={OUTCOMES[outcome].text} />;
}
