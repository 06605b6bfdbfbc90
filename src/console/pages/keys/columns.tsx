import type { VNode } from 'preact';
import type { KeyInfo } from '../../../protocol/admin/keys.ts';
import { compact, count, fromNow, usd } from '../../lib/format.ts';
import { href } from '../../lib/view.ts';
import { Ago, Bar, Status } from '../../ui/figures.tsx';
import { type Column, TwoLines } from '../../ui/table.tsx';

const PERIODS = { day: 'today', month: 'this month' };

const hasExpired = ({ expires_at }: KeyInfo): boolean => expires_at !== null && Date.parse(expires_at) <= Date.now();
export const isActive = (key: KeyInfo): boolean => !key.revoked_at && !hasExpired(key);

function Budget(props: { spent: number; budget: number; text: string }): VNode {
  const spentUp = props.spent >= props.budget;
  return (
    <div class="budget">
      <span class={spentUp ? 'alarm' : ''}>{props.text}</span>
      <Bar whole={props.budget} parts={{ [spentUp ? 'bad' : 'accent']: props.spent }} />
    </div>
  );
}

function Budgets({ budget_tokens, budget_usd, spent_tokens, spent_usd, period }: KeyInfo): VNode {
  if (!budget_tokens && !budget_usd) return <span class="muted">None</span>;
  const when = period ? PERIODS[period] : 'in all';
  return (
    <>
      {budget_tokens && (
        <Budget
          spent={spent_tokens}
          budget={budget_tokens}
          text={`${compact(spent_tokens)} of ${compact(budget_tokens)} tokens ${when}`}
        />
      )}
      {budget_usd && (
        <Budget spent={spent_usd} budget={budget_usd} text={`${usd(spent_usd)} of ${usd(budget_usd)} ${when}`} />
      )}
    </>
  );
}

function Limits({ rpm, tpm, concurrency, priority }: KeyInfo): VNode {
  const limits = [
    rpm && `${count(rpm)} requests/min`,
    tpm && `${compact(tpm)} tokens/min`,
    concurrency && `${count(concurrency)} at once`,
    priority && priority !== 'normal' && `${priority} priority`,
  ].filter(Boolean);
  if (!limits.length) return <span class="muted">None</span>;
  return (
    <div class="lines">
      {limits.map((limit) => (
        <div key={limit}>{limit}</div>
      ))}
    </div>
  );
}

function Activity(key: KeyInfo): VNode {
  const { revoked_at, expires_at, last_used_at, running } = key;
  const endedAt = revoked_at ?? (hasExpired(key) ? expires_at : null);
  if (endedAt) {
    return (
      <TwoLines under={<Ago at={endedAt} />}>
        <Status tone="idle" text={revoked_at ? 'Revoked' : 'Expired'} />
      </TwoLines>
    );
  }
  const lastUse = last_used_at ? <Ago at={last_used_at} /> : <span class="muted">Never</span>;
  return (
    <TwoLines under={expires_at && `Expires ${fromNow(expires_at)}`}>
      {running ? <Status tone="busy" text={`${count(running)} running`} /> : lastUse}
    </TwoLines>
  );
}

export const KEY_COLUMNS: Column<KeyInfo>[] = [
  {
    label: 'Name and team',
    cell: ({ name, team, hint }) => (
      <TwoLines under={[hint ? `…${hint}` : 'Imported', team].filter(Boolean).join(' · ')}>
        <a class="name" href={href('requests', { key: name })} title={`The requests of ${name}`}>
          {name}
        </a>
      </TwoLines>
    ),
  },
  {
    label: 'Models',
    cell: ({ models }) => (
      <span class={models ? 'clip' : 'muted'} title={models?.join(', ')}>
        {models?.join(', ') ?? 'All'}
      </span>
    ),
  },
  { label: 'Limits', cell: Limits },
  { label: 'Budget', cell: Budgets },
  { label: 'Last used', cell: Activity },
];
