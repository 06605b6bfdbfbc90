import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { KeyInfo } from '../../../protocol/admin/keys.ts';
import { textOf } from '../../lib/form.ts';
import { count, plural, sentence } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { go, href, type View } from '../../lib/view.ts';
import { Button, Field, Segments } from '../../ui/controls.tsx';
import { FormDialog, SecretDialog } from '../../ui/dialog.tsx';
import { Empty, Loaded, Page } from '../../ui/layout.tsx';
import { type Column, Table } from '../../ui/table.tsx';
import { isActive, KEY_COLUMNS } from './columns.tsx';
import { CreditDialog } from './credit.tsx';
import { KeyForm } from './form.tsx';

const REFRESH_MS = 10_000;
const MAX_SHOWN_KEYS = 200;
const GRACE_PERIODS_S = { 'For an hour': 3600, 'For a day': 86_400, 'For a week': 604_800, 'Not at all': 0 };

type Step =
  | { to: 'create' }
  | { to: 'edit' | 'credit' | 'rotate' | 'revoke'; key: KeyInfo }
  | { to: 'show'; name: string; secret: string };

function actionsFor({ budget_tokens, budget_usd }: KeyInfo): ('edit' | 'credit' | 'rotate' | 'revoke')[] {
  return budget_tokens || budget_usd ? ['credit', 'edit', 'rotate', 'revoke'] : ['edit', 'rotate', 'revoke'];
}

function KeyDialog({ step, onStep }: { step: Step; onStep: (next?: Step) => void }): VNode {
  const { call } = useSession();
  const close = (): void => onStep();
  const show = ({ name, key }: { name: string; key: string }): void => onStep({ to: 'show', name, secret: key });

  if (step.to === 'create') return <KeyForm onMade={show} onClose={close} />;
  if (step.to === 'show') {
    return (
      <SecretDialog title={`The key for ${step.name}`} secret={step.secret} onClose={close}>
        <p class="muted">
          Use it as the API key, with the base URL <code>{location.origin}/v1</code>.
        </p>
      </SecretDialog>
    );
  }
  if (step.to === 'edit') return <KeyForm editing={step.key} onMade={show} onClose={close} />;
  if (step.to === 'credit') return <CreditDialog of={step.key} onClose={close} />;

  const params = { name: step.key.name };
  if (step.to === 'revoke') {
    const revoke = (): Promise<void> => call('revokeKey', { params }).then(close);
    return (
      <FormDialog danger title={`Revoke ${params.name}?`} verb="Revoke" onSubmit={revoke} onClose={close}>
        <p>It stops working at once, and this cannot be undone. Its records and usage stay.</p>
      </FormDialog>
    );
  }
  const rotate = (fields: FormData): Promise<void> =>
    call('rotateKey', { params, body: { grace_s: Number(textOf(fields, 'grace_s')) } }).then(show);
  return (
    <FormDialog title={`Rotate ${params.name}`} verb="Rotate" onSubmit={rotate} onClose={close}>
      <p>The key gets a new secret, and keeps its name, limits and usage.</p>
      <Field label="The old secret keeps working">
        <select name="grace_s">
          {Object.entries(GRACE_PERIODS_S).map(([text, seconds]) => (
            <option key={text} value={seconds}>
              {text}
            </option>
          ))}
        </select>
      </Field>
    </FormDialog>
  );
}

export function Keys({ params }: View): VNode {
  const { call, canWrite } = useSession();
  const list = useQuery((signal) => call('listKeys', { signal }), { everyMs: REFRESH_MS });
  const [step, setStep] = useState<Step>();
  const tab = params.show === 'inactive' ? 'inactive' : 'active';
  const search = params.search?.trim().toLowerCase() ?? '';

  const all = list.data?.keys ?? [];
  const activeCount = all.filter(isActive).length;
  const shown = all.filter(
    (key) => isActive(key) === (tab === 'active') && `${key.name}\n${key.team ?? ''}`.toLowerCase().includes(search),
  );
  const actions: Column<KeyInfo> = {
    label: 'Actions',
    kind: 'actions',
    cell: (key) =>
      !key.revoked_at &&
      actionsFor(key).map((to) => (
        <Button key={to} kind="quiet" label={`${sentence(to)} ${key.name}`} onClick={() => setStep({ to, key })}>
          {sentence(to)}
        </Button>
      )),
  };
  function moveTo(next?: Step): void {
    setStep(next);
    list.reload();
  }

  return (
    <Page
      title="Keys"
      note="Who may call the gateway, and how much"
      actions={
        canWrite && (
          <Button kind="primary" icon="plus" onClick={() => setStep({ to: 'create' })}>
            New key
          </Button>
        )
      }
    >
      <div class="row spread">
        <Segments
          label="Keys to show"
          choices={{
            active: `Active (${count(activeCount)})`,
            inactive: `Inactive (${count(all.length - activeCount)})`,
          }}
          chosen={tab}
          onChoose={(show) => go('keys', { ...params, show })}
        />
        <input
          type="search"
          class="key-search"
          aria-label="Find a key or team"
          placeholder="Find a key"
          value={params.search ?? ''}
          onInput={(event) => location.replace(href('keys', { ...params, search: event.currentTarget.value }))}
        />
      </div>
      <Loaded query={list}>
        {() => (
          <>
            <div class="card key-list">
              {shown.length ? (
                <Table
                  label="Keys"
                  columns={canWrite ? [...KEY_COLUMNS, actions] : KEY_COLUMNS}
                  rows={shown.slice(0, MAX_SHOWN_KEYS)}
                  rowKey={({ name, created_at }) => name + created_at}
                />
              ) : (
                <Empty
                  title={search ? 'No key matches' : `No ${tab} keys`}
                  note="Give each app or person a key of their own, to see their usage apart and limit them alone."
                />
              )}
            </div>
            {shown.length > MAX_SHOWN_KEYS && (
              <p class="notice">
                These are the first {MAX_SHOWN_KEYS} of {plural(shown.length, 'key')}. Search to find the others.
              </p>
            )}
            <p class="footnote">
              A budget is charged what the provider reported, or else IOP's estimate, plus reservations that were kept
              and less credits. <a href={href('usage')}>Usage</a> shows each apart.
            </p>
          </>
        )}
      </Loaded>
      {step && <KeyDialog key={step.to} step={step} onStep={moveTo} />}
    </Page>
  );
}
