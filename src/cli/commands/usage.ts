import { type Command, InvalidArgumentError, Option } from 'commander';
import { Dimension, UsageFigures, type UsageRow } from '../../protocol/admin/ledger.ts';
import { formatNumber, formatTime, formatUsd, NOTHING } from '../format.ts';
import { connect } from '../gateway.ts';
import { examples } from '../help.ts';
import { download } from '../ledger/download.ts';
import { type UsageFilter, usageFilter, withUsageFilters } from '../ledger/filters.ts';
import { note, print, printJson } from '../output.ts';
import { type Column, printTable } from '../table.ts';
import { parseList } from '../values/list.ts';

interface Options extends UsageFilter {
  by?: Dimension[];
  format: 'table' | 'csv' | 'json';
}

/** A model with no price adds nothing to a sum, which does not make it free. */
const formatCost = (usd: number): string => (usd ? formatUsd(usd) : NOTHING);

type Figure = [title: string, field: keyof UsageFigures, format?: (value: number) => string];

const FIGURES: Figure[] = [
  ['REQUESTS', 'requests'],
  ['ERRORS', 'errors'],
  ['IN REPORTED', 'input_tokens_reported'],
  ['IN ESTIMATED', 'input_tokens_estimated'],
  ['OUT REPORTED', 'output_tokens_reported'],
  ['OUT ESTIMATED', 'output_tokens_estimated'],
  ['COST REPORTED', 'cost_usd_reported', formatCost],
  ['COST ESTIMATED', 'cost_usd_estimated', formatCost],
];

/** Where there are none, a key is charged just what the other columns show. */
const ADJUSTMENTS: Figure[] = [
  ['TOKENS KEPT', 'kept_tokens'],
  ['USD KEPT', 'kept_usd', formatCost],
  ['TOKENS CREDITED', 'credited_tokens'],
  ['USD CREDITED', 'credited_usd', formatCost],
];
const CHARGES: Figure[] = [
  ['TOKENS CHARGED', 'charged_tokens'],
  ['USD CHARGED', 'charged_usd', formatCost],
];

function parseDimensions(text: string, earlier?: Dimension[]): Dimension[] {
  const dimensions = Dimension.array().safeParse(parseList(text, earlier));
  if (!dimensions.success) throw new InvalidArgumentError(`Choose from ${Dimension.options.join(', ')}.`);
  return dimensions.data;
}

function totalOf(rows: UsageRow[]): UsageRow {
  const sums = UsageFigures.keyof().options.map((field) => [field, rows.reduce((sum, row) => sum + row[field], 0)]);
  return { ...(Object.fromEntries(sums) as UsageFigures), group: {} };
}

function printUsage(rows: UsageRow[], by: Dimension[]): void {
  const total = totalOf(rows);
  const groups = by.map(
    (dimension, index): Column<UsageRow> => ({
      title: dimension.toUpperCase(),
      cell: (row) => (row === total ? (index === 0 ? 'total' : '') : row.group[dimension]),
      style: (row) => (row === total ? 'bold' : undefined),
    }),
  );
  const adjustments = ADJUSTMENTS.filter(([, field]) => rows.some((row) => row[field]));
  const figures = [...FIGURES, ...adjustments, ...(adjustments.length ? CHARGES : [])].map(
    ([title, field, format = formatNumber]): Column<UsageRow> => ({
      title,
      cell: (row) => format(row[field]),
      right: true,
    }),
  );
  printTable(rows.length > 1 ? [...rows, total] : rows, [...groups, ...figures]);
  if (total.kept_tokens) note('KEPT is charged out of reservations, for requests whose true use is unknown.', 'dim');
}

async function usage(options: Options): Promise<void> {
  const gateway = connect();
  const query = { ...usageFilter(options), by: options.by?.join(',') };
  if (options.format === 'csv') {
    await download({}, () => gateway.call('exportUsage', { query }));
    return;
  }
  const report = await gateway.call('getUsage', { query });
  if (options.format === 'json') return printJson(report);
  if (report.rows.length) printUsage(report.rows, options.by ?? []);
  else print('No usage matches.');
  const { since, until } = report;
  note(`From ${since ? formatTime(since) : 'the start'} up to ${until ? formatTime(until) : 'now'}.`, 'dim');
}

export function define(command: Command): void {
  command.option('--by <a,b>', `group by any of ${Dimension.options.join(', ')}`, parseDimensions);
  withUsageFilters(command)
    .addOption(new Option('--format <format>', 'the format').choices(['table', 'csv', 'json']).default('table'))
    .addOption(new Option('--csv', 'the same as --format csv').implies({ format: 'csv' }).conflicts('json'))
    .addOption(new Option('--json', 'the same as --format json').implies({ format: 'json' }))
    .action(usage);
  examples(command, 'iop usage --by team,model --since 7d', 'iop usage --by key,day --since 2027-01-01 --csv');
}
