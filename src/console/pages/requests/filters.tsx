import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { RecordFilter } from '../../../protocol/admin/ledger.ts';
import { submitted, textOf } from '../../lib/form.ts';
import { DAY_MS, HOUR_MS, sentence } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { choice, go, href, type Params } from '../../lib/view.ts';
import { Button, Field } from '../../ui/controls.tsx';
import { FormDialog } from '../../ui/dialog.tsx';
import { Icon } from '../../ui/icon.tsx';
import { OUTCOMES } from './outcome.tsx';

const WINDOWS = {
  '1h': { text: 'Last hour', ms: HOUR_MS },
  '24h': { text: 'Last 24 hours', ms: DAY_MS },
  '7d': { text: 'Last 7 days', ms: 7 * DAY_MS },
};

/** The filters that have no menu of their own, with an example of each where the form is not obvious. */
const TYPED_FILTERS = {
  team: '',
  workspace: '',
  principal: '',
  task_id: '',
  tried: 'a provider',
  since: '2027-01-31',
  until: '2027-01-31T09:00:00Z',
};

/** The admin API's filter for the hash's parameters. It is the gateway that judges their values. */
export function recordFilter(params: Params): RecordFilter {
  const filter = Object.fromEntries(Object.keys(RecordFilter.shape).map((name) => [name, params[name] || undefined]));
  const window = choice(WINDOWS, params.window);
  if (window) filter.since = new Date(Date.now() - WINDOWS[window].ms).toISOString();
  return filter;
}

export const isFiltered = (params: Params): boolean => Object.values(recordFilter(params)).some(Boolean);

const refined = (params: Params, changes: Params): Params => ({ ...params, ...changes, cursor: undefined });
const labelOf = (name: string): string => sentence(name).replace(/ id$/, ' ID');

function MoreFilters({ params, onClose }: { params: Params; onClose: () => void }): VNode {
  async function apply(fields: FormData): Promise<void> {
    const names = [...Object.keys(TYPED_FILTERS), 'bad_tool_calls'];
    const changes: Params = Object.fromEntries(names.map((name) => [name, textOf(fields, name)]));
    if (changes.since) changes.window = undefined;
    go('requests', refined(params, changes));
    onClose();
  }
  return (
    <FormDialog title="More filters" verb="Apply" onSubmit={apply} onClose={onClose}>
      <div class="fields">
        {Object.entries(TYPED_FILTERS).map(([name, example]) => (
          <Field key={name} label={labelOf(name)}>
            <input name={name} defaultValue={params[name]} placeholder={example} />
          </Field>
        ))}
      </div>
      <div class="checkboxes">
        <label>
          <input type="checkbox" name="bad_tool_calls" value="true" defaultChecked={!!params.bad_tool_calls} />
          Only requests with a bad tool call
        </label>
      </div>
    </FormDialog>
  );
}

export function Filters({ params }: { params: Params }): VNode {
  const { call } = useSession();
  const [showMore, setShowMore] = useState(false);
  const catalog = useQuery((signal) => call('getCatalog', { signal })).data?.catalog;
  const keys = useQuery((signal) => call('listKeys', { signal })).data?.keys ?? [];

  const named = (names: string[]): [string, string][] => names.toSorted().map((name) => [name, name]);
  const texts = (table: Record<string, { text: string }>): [string, string][] =>
    Object.entries(table).map(([value, { text }]) => [value, text]);

  function menu(name: string, any: string, options: [string, string][]): VNode {
    const value = params[name] ?? '';
    // A link may name something that the catalog no longer has.
    const all = new Map([['', any], ...options]);
    if (!all.has(value)) all.set(value, value);
    return (
      <select
        aria-label={labelOf(name)}
        class={value ? 'set' : ''}
        value={value}
        onChange={(event) => go('requests', refined(params, { [name]: event.currentTarget.value }))}
      >
        {[...all].map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    );
  }

  return (
    <div class="row filters">
      {menu('window', 'Any time', texts(WINDOWS))}
      {menu('outcome', 'Any outcome', texts(OUTCOMES))}
      {menu('model', 'Any model', named(Object.keys(catalog?.models ?? {})))}
      {menu('provider', 'Any provider', named(Object.keys(catalog?.providers ?? {})))}
      {menu('key', 'Any key', named(keys.map(({ name }) => name)))}
      <Button icon="filter" label="More filters" onClick={() => setShowMore(true)}>
        More
      </Button>
      {[...Object.keys(TYPED_FILTERS), 'bad_tool_calls']
        .filter((name) => params[name])
        .map((name) => (
          <a
            key={name}
            class="button set"
            title="Remove this filter"
            href={href('requests', refined(params, { [name]: undefined }))}
          >
            <span class="clip">{name === 'bad_tool_calls' ? labelOf(name) : `${labelOf(name)}: ${params[name]}`}</span>
            <Icon name="close" />
          </a>
        ))}
      {isFiltered(params) && (
        <a class="button quiet" href={href('requests')}>
          Clear
        </a>
      )}
      <form onSubmit={submitted((fields) => go(`requests/${encodeURIComponent(textOf(fields, 'id'))}`, params))}>
        <input name="id" aria-label="Open a request by its ID" placeholder="Open a request ID" required />
      </form>
      {showMore && <MoreFilters params={params} onClose={() => setShowMore(false)} />}
    </div>
  );
}
