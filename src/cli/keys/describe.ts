import type { KeyInfo } from '../../protocol/admin/keys.ts';
import { formatNumber, formatTime, formatUsd } from '../format.ts';
import { printTable } from '../table.ts';

export function keyState({ revoked_at, expires_at }: KeyInfo): 'active' | 'expired' | 'revoked' {
  if (revoked_at) return 'revoked';
  return expires_at && Date.parse(expires_at) <= Date.now() ? 'expired' : 'active';
}

function limitsOf({ rpm, tpm, concurrency, priority, expires_at }: KeyInfo): string | undefined {
  const limits = [
    rpm && `${formatNumber(rpm)} rpm`,
    tpm && `${formatNumber(tpm)} tpm`,
    concurrency && `${concurrency} at once`,
    priority && priority !== 'normal' && `${priority} priority`,
    expires_at && `until ${formatTime(expires_at)}`,
  ];
  return limits.filter(Boolean).join(', ') || undefined;
}

function budgetOf({ budget_tokens, budget_usd, spent_tokens, spent_usd, period }: KeyInfo): string | undefined {
  const budgets = [
    budget_tokens && `${formatNumber(spent_tokens)} of ${formatNumber(budget_tokens)} tokens`,
    budget_usd && `${formatUsd(spent_usd)} of ${formatUsd(budget_usd)}`,
  ].filter(Boolean);
  return budgets.length ? `${budgets.join(', ')}${period ? ` a ${period}` : ''}` : undefined;
}

export function printKeys(keys: KeyInfo[]): void {
  printTable(keys, [
    { title: 'NAME', cell: ({ name }) => name },
    { title: 'ENDS IN', cell: ({ hint }) => hint },
    { title: 'STATE', cell: keyState, style: (key) => (keyState(key) === 'active' ? 'green' : 'red') },
    { title: 'TEAM', cell: ({ team }) => team },
    { title: 'MODELS', cell: ({ models }) => models?.join(', ') ?? 'all' },
    { title: 'LIMITS', cell: limitsOf },
    { title: 'BUDGET SPENT', cell: budgetOf },
    { title: 'LAST USED', cell: ({ last_used_at }) => formatTime(last_used_at) },
  ]);
}
