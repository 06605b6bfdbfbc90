import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { KeyInfo, KeySettings } from '../../../protocol/admin/keys.ts';
import { type BudgetedKey, unpricedUse } from '../../../protocol/unpriced.ts';
import { textOf } from '../../lib/form.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { Checkboxes, Field } from '../../ui/controls.tsx';
import { FormDialog } from '../../ui/dialog.tsx';
import { Problem } from '../../ui/layout.tsx';

type Limit = 'rpm' | 'tpm' | 'concurrency' | 'budget_tokens' | 'budget_usd';

/** An instant as a datetime-local field spells it: the local time, to the minute. */
function localMinute(at: string | null | undefined): string {
  if (!at) return '';
  const date = new Date(at);
  return new Date(+date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

function readSettings(fields: FormData): KeySettings {
  const text = (name: keyof KeySettings): string | null => textOf(fields, name) || null;
  const limit = (name: Limit): number | null => (text(name) === null ? null : Number(text(name)));
  const models = fields.getAll('models').map(String);
  const expiry = text('expires_at');
  return {
    team: text('team'),
    models: models.length ? models : null,
    rpm: limit('rpm'),
    tpm: limit('tpm'),
    concurrency: limit('concurrency'),
    priority: text('priority') as KeySettings['priority'],
    budget_tokens: limit('budget_tokens'),
    budget_usd: limit('budget_usd'),
    period: text('period') as KeySettings['period'],
    expires_at: expiry && new Date(expiry).toISOString(),
    principal_header: text('principal_header'),
  };
}

/** Only what the user changed, so that an edit neither undoes someone else's nor rounds an untouched expiry. */
function changes(settings: KeySettings, before: KeyInfo): Partial<KeySettings> {
  const spelled = (of: KeySettings, name: keyof KeySettings): string =>
    JSON.stringify(name === 'expires_at' ? localMinute(of[name]) : name === 'models' ? of[name]?.toSorted() : of[name]);
  const names = Object.keys(settings) as (keyof KeySettings)[];
  return Object.fromEntries(
    names.filter((name) => spelled(settings, name) !== spelled(before, name)).map((name) => [name, settings[name]]),
  );
}

interface KeyFormProps {
  /** The key to edit; none makes a new one. */
  editing?: KeyInfo;
  onMade: (key: { name: string; key: string }) => void;
  onClose: () => void;
}

export function KeyForm({ editing, onMade, onClose }: KeyFormProps): VNode {
  const { call } = useSession();
  const catalog = useQuery((signal) => call('getCatalog', { signal }));
  // A key may name a model that has left the catalog, and saving must not drop it unseen.
  const models = [...new Set([...Object.keys(catalog.data?.catalog.models ?? {}), ...(editing?.models ?? [])])];
  const [budgeted, setBudgeted] = useState<BudgetedKey>({ models: editing?.models, budget_usd: editing?.budget_usd });
  const unpriced = catalog.data && unpricedUse(catalog.data.catalog, [budgeted]);

  function followBudget({ target }: Event): void {
    const { models, budget_usd } = readSettings(new FormData((target as HTMLInputElement).form ?? undefined));
    setBudgeted({ models, budget_usd });
  }

  async function save(fields: FormData): Promise<void> {
    const settings = readSettings(fields);
    if (!editing) return onMade(await call('createKey', { body: { name: textOf(fields, 'name'), ...settings } }));
    await call('updateKey', { params: { name: editing.name }, body: changes(settings, editing) });
    onClose();
  }
  // Two values mean normal, and saving must not turn one into the other.
  const normal = editing?.priority === 'normal' ? 'normal' : '';
  const limitField = (name: Limit, label: string): VNode => (
    <Field label={label}>
      <input
        name={name}
        type="number"
        min={name === 'budget_usd' ? 0 : 1}
        step={name === 'budget_usd' ? 'any' : 1}
        placeholder="No limit"
        defaultValue={editing?.[name]?.toString()}
      />
    </Field>
  );

  return (
    <FormDialog
      title={editing ? `Edit ${editing.name}` : 'New key'}
      verb={editing ? 'Save' : 'Make key'}
      onSubmit={save}
      onClose={onClose}
    >
      <div class="fields">
        {!editing && (
          <Field label="Name">
            <input name="name" required maxLength={64} autocomplete="off" placeholder="An app or a person" />
          </Field>
        )}
        <Field label="Team">
          <input name="team" maxLength={64} placeholder="None" defaultValue={editing?.team ?? ''} />
        </Field>
        <Field label="Priority in line">
          <select name="priority">
            {Object.entries({ high: 'High', [normal]: 'Normal', low: 'Low' }).map(([priority, text]) => (
              <option key={priority} value={priority} selected={priority === (editing?.priority ?? '')}>
                {text}
              </option>
            ))}
          </select>
        </Field>
      </div>
      <div class="stack" onInput={followBudget}>
        <Checkboxes
          label="Models"
          hint="With none ticked, it may use every model."
          name="models"
          all={models.toSorted()}
          checked={editing?.models ?? undefined}
        />
        <Problem text={catalog.problem} />
        <div class="fields thirds">
          {limitField('rpm', 'Requests a minute')}
          {limitField('tpm', 'Tokens a minute')}
          {limitField('concurrency', 'Requests at once')}
          {limitField('budget_tokens', 'Budget in tokens')}
          {limitField('budget_usd', 'Budget in USD')}
          <Field label="Budgets start again">
            <select name="period">
              {Object.entries({ '': 'Never', day: 'Each UTC day', month: 'Each UTC month' }).map(([period, text]) => (
                <option key={period} value={period} selected={period === editing?.period}>
                  {text}
                </option>
              ))}
            </select>
          </Field>
        </div>
      </div>
      {unpriced && <p class="problem" role="status">{`${unpriced.detail} ${unpriced.fix}`}</p>}
      <div class="fields">
        <Field label="Expires" hint="In your local time. Empty is never.">
          <input name="expires_at" type="datetime-local" defaultValue={localMinute(editing?.expires_at)} />
        </Field>
        <Field label="Principal header" hint="Names the person behind a shared key.">
          <input name="principal_header" placeholder="x-user-email" defaultValue={editing?.principal_header ?? ''} />
        </Field>
      </div>
    </FormDialog>
  );
}
