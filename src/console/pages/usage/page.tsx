import type { VNode } from 'preact';
import { Dimension, type Totals, UsageFigures, type UsageRow } from '../../../protocol/admin/ledger.ts';
import { count, plural, sentence, usd } from '../../lib/format.ts';
import { useSession } from '../../lib/session.ts';
import { useQuery } from '../../lib/use-query.ts';
import { choice, go, href, type Params, type View } from '../../lib/view.ts';
import { Segments } from '../../ui/controls.tsx';
import { Download } from '../../ui/download.tsx';
import { Bar, EstimateNote, Nothing, Split } from '../../ui/figures.tsx';
import { Empty, Loaded, Page } from '../../ui/layout.tsx';
import { type Column, Table, TwoLines } from '../../ui/table.tsx';
import { chosenDays, type Days, PERIODS, rangeOf } from './periods.ts';

const MAX_SHOWN_ROWS = 500;
const DIMENSIONS = Object.fromEntries(Dimension.options.map((name) => [name, sentence(name)])) as Record<
  Dimension,
  string
>;

type Pair = [reported: number, estimated: number];

const MEASURES = {
  requests: (row: Totals): Pair => [row.requests, 0],
  errors: (row: Totals): Pair => [row.errors, 0],
  input: (row: Totals): Pair => [row.input_tokens_reported, row.input_tokens_estimated],
  cached: (row: Totals): Pair => [row.cached_tokens, 0],
  output: (row: Totals): Pair => [row.output_tokens_reported, row.output_tokens_estimated],
  cost: (row: Totals): Pair => [row.cost_usd_reported, row.cost_usd_estimated],
};
type Measure = keyof typeof MEASURES;

const tokens = (row: Totals): { accent: number; estimated: number } => ({
  accent: row.input_tokens_reported + row.output_tokens_reported,
  estimated: row.input_tokens_estimated + row.output_tokens_estimated,
});
const tokenBarLength = (row: Totals): number => tokens(row).accent + tokens(row).estimated;

const ADJUSTMENTS = {
  Kept: ['kept_tokens', 'kept_usd'],
  Credited: ['credited_tokens', 'credited_usd'],
} as const;

/** Only where there are some: without them, a key is charged just what the other columns show. */
function chargeColumns(rows: UsageRow[]): Column<UsageRow>[] {
  const made = Object.entries(ADJUSTMENTS).filter(([, fields]) => rows.some((row) => fields.some((name) => row[name])));
  if (made.length === 0) return [];
  return [...made, ['Charged', ['charged_tokens', 'charged_usd']] as const].map(([label, [inTokens, inUsd]]) => ({
    label,
    kind: 'number',
    cell: (row) =>
      row[inTokens] || row[inUsd] ? (
        <TwoLines under={plural(row[inTokens], 'token')}>{usd(row[inUsd])}</TwoLines>
      ) : (
        <Nothing />
      ),
  }));
}

function sum(rows: UsageRow[]): UsageRow {
  const sums = UsageFigures.keyof().options.map((name) => [name, rows.reduce((total, row) => total + row[name], 0)]);
  return { ...Object.fromEntries(sums), group: {} };
}

function sorted(rows: UsageRow[], by: Dimension[], measure: Measure | undefined): UsageRow[] {
  const size = (row: UsageRow): number =>
    measure ? MEASURES[measure](row).reduce((a, b) => a + b) : tokenBarLength(row);
  const day = (row: UsageRow): string => (!measure && by.includes('day') && row.group.day) || '';
  return rows.toSorted((a, b) => day(b).localeCompare(day(a)) || size(b) - size(a));
}

/** The requests behind a row. There is no filter for "has no team", so such a row has no link. */
function requestsLink({ group }: UsageRow, days: Days): string | undefined {
  const { day, ...filters } = group;
  if (Object.values(filters).includes(null)) return undefined;
  return href('requests', { ...(filters as Params), ...rangeOf(day ? { from: day, to: day } : days) });
}

function UsageTable({
  rows,
  by,
  days,
  params,
}: {
  rows: UsageRow[];
  by: Dimension[];
  days: Days;
  params: Params;
}): VNode {
  const measure = choice(MEASURES, params.sort);
  const total = sum(rows);
  const longestBar = rows.reduce((longest, row) => Math.max(longest, tokenBarLength(row)), 1);

  const groupColumn = (dimension: Dimension, index: number): Column<UsageRow> => ({
    label: DIMENSIONS[dimension],
    cell(row) {
      if (row === total) return index === 0 && 'Total';
      const [name, link] = [row.group[dimension], index === 0 && requestsLink(row, days)];
      if (!name) return <span class="muted">No {dimension}</span>;
      return (
        <span class="clip" title={name}>
          {link ? (
            <a class="row-link name" href={link}>
              {name}
            </a>
          ) : (
            name
          )}
        </span>
      );
    },
  });
  const measureColumn = (name: Measure): Column<UsageRow> => ({
    label: sentence(name),
    kind: 'number',
    sort: {
      active: name === measure,
      apply: () => go('usage', { ...params, sort: name === measure ? undefined : name }),
    },
    cell(row) {
      const [reported, estimated] = MEASURES[name](row);
      return <Split reported={reported} estimated={estimated} format={name === 'cost' ? usd : count} />;
    },
  });
  const columns: Column<UsageRow>[] = [
    ...by.map(groupColumn),
    {
      label: 'Tokens',
      kind: 'fill',
      minor: true,
      cell: (row) => row !== total && <Bar whole={longestBar} parts={tokens(row)} />,
    },
    ...(Object.keys(MEASURES) as Measure[]).map(measureColumn),
    ...chargeColumns(rows),
  ];
  return (
    <>
      <div class="card usage">
        <Table
          label="Usage"
          columns={columns}
          rows={sorted(rows, by, measure).slice(0, MAX_SHOWN_ROWS)}
          rowKey={({ group }) => JSON.stringify(group)}
          total={total}
        />
      </div>
      {rows.length > MAX_SHOWN_ROWS && (
        <p class="notice">
          These are the first {MAX_SHOWN_ROWS} of {plural(rows.length, 'row')}. The total and the CSV cover them all.
        </p>
      )}
      <EstimateNote />
      {total.kept_tokens > 0 && (
        <p class="footnote">
          Kept is charged out of reservations, for requests whose true use is unknown. Credit the key to correct it.
        </p>
      )}
    </>
  );
}

export function Usage({ params }: View): VNode {
  const { call } = useSession();
  const days = chosenDays(params);
  const asked = [...new Set(params.by?.split(','))].flatMap((name) => choice(DIMENSIONS, name) ?? []);
  const by: Dimension[] = asked.length ? asked : ['key'];
  const query = { by: by.join(), ...rangeOf(days) };
  const usage = useQuery(async (signal) => ({ by, days, ...(await call('getUsage', { query, signal })) }), {
    subject: query,
  });

  const dateInput = (end: keyof Days, label: string): VNode => (
    <input
      type="date"
      aria-label={label}
      max="2999-12-31"
      value={days[end]}
      onChange={({ currentTarget: { value } }) =>
        value && go('usage', { ...params, period: undefined, from: days.from, to: days.to, [end]: value })
      }
    />
  );

  return (
    <Page
      title="Usage"
      note="Requests, tokens and cost, by UTC day"
      actions={
        <Download
          text="CSV"
          name={`iop-usage-${days.from}-to-${days.to}.csv`}
          load={() => call('exportUsage', { query })}
        />
      }
    >
      <div class="row spread usage-controls">
        <div class="row">
          <Segments
            label="Group by"
            choices={DIMENSIONS}
            chosen={by[0]}
            onChoose={(first) => go('usage', { ...params, by: first })}
          />
          <select
            aria-label="Then by"
            class={by[1] ? 'set' : ''}
            value={by[1] ?? ''}
            onChange={({ currentTarget: { value } }) =>
              go('usage', { ...params, by: [by[0], value].filter(Boolean).join() })
            }
          >
            <option value="">Then by…</option>
            {Dimension.options
              .filter((name) => name !== by[0])
              .map((name) => (
                <option key={name} value={name}>
                  Then by {name}
                </option>
              ))}
          </select>
        </div>
        <div class="row">
          <select
            aria-label="Period"
            value={days.period ?? ''}
            onChange={({ currentTarget: { value } }) =>
              go('usage', { ...params, period: value, from: undefined, to: undefined })
            }
          >
            {!days.period && <option value="">Chosen days</option>}
            {Object.entries(PERIODS).map(([period, text]) => (
              <option key={period} value={period}>
                {text}
              </option>
            ))}
          </select>
          {dateInput('from', 'First day')}
          {dateInput('to', 'Last day')}
        </div>
      </div>
      <Loaded query={usage}>
        {(data) =>
          data.rows.length ? (
            <UsageTable {...data} params={params} />
          ) : (
            <div class="card">
              <Empty
                title="No usage on these days"
                note={`Nothing was recorded from ${data.days.from} to ${data.days.to}.`}
              />
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
