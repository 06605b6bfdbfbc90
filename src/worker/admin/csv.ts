import { type Dimension, UsageFigures, type UsageRow } from '../../protocol/admin/ledger.ts';
import type { Count, LedgerRecord, Usage } from '../../protocol/record.ts';

type Cell = string | number | boolean | null | undefined;
type Columns<T> = [name: string, read: (item: T) => Cell][];

/** A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe keeps it text. */
function spell(cell: Cell): string {
  if (typeof cell !== 'string') return String(cell ?? '');
  const text = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(cell) ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function header<T>(columns: Columns<T>): string {
  return `${columns.map(([name]) => name).join(',')}\r\n`;
}

function lines<T>(columns: Columns<T>, items: T[]): string {
  return items.map((item) => `${columns.map(([, read]) => spell(read(item))).join(',')}\r\n`).join('');
}

const fields = <T>(names: readonly (keyof T & string)[]): Columns<T> =>
  names.map((name) => [name, (item) => item[name] as Cell]);

const figure = (name: string, read: (record: LedgerRecord) => Count): Columns<LedgerRecord> => [
  [name, (record) => read(record).value],
  [`${name}_source`, (record) => read(record).source],
];

const COUNTS: (keyof Usage)[] = [
  'input_tokens',
  'output_tokens',
  'total_tokens',
  'cached_tokens',
  'reasoning_tokens',
  'reasoning_tokens_estimated',
];

const RECORD_COLUMNS: Columns<LedgerRecord> = [
  ...fields<LedgerRecord>(['id', 'run_id', 'started_at', 'ended_at', 'key', 'team', 'user_agent', 'endpoint', 'model']),
  ...fields<LedgerRecord>(['provider', 'served_model', 'path', 'stream', 'status', 'finish_reason', 'outcome']),
  ['attempts', ({ attempts }) => attempts.length],
  ['queue_ms', ({ timing }) => timing.queue_ms],
  ['first_byte_ms', ({ timing }) => timing.first_byte_ms],
  ['total_ms', ({ timing }) => timing.total_ms],
  ['workspace', ({ metadata }) => metadata.workspace],
  ['task_id', ({ metadata }) => metadata.task_id],
  ['principal', ({ metadata }) => metadata.principal],
  ...COUNTS.flatMap((name) => figure(name, ({ usage }) => usage[name])),
  ...figure('cost_usd', ({ cost_usd }) => cost_usd),
  ['tool_calls', ({ tool_calls }) => tool_calls.length],
  ['bad_tool_calls', ({ tool_calls }) => tool_calls.filter((call) => call.valid_json === false).length],
  ['parse_errors', ({ parse_errors }) => parse_errors.length],
  ['error_code', ({ error }) => error?.code],
  ['error_message', ({ error }) => error?.message],
  ['request_preview', ({ preview }) => preview.request],
  ['response_preview', ({ preview }) => preview.response],
  ...figure('cache_write_tokens', ({ usage }) => usage.cache_write_tokens),
  ['kept_tokens', ({ kept }) => kept?.tokens],
  ['kept_usd', ({ kept }) => kept?.usd],
];

export const RECORDS_CSV_HEADER = header(RECORD_COLUMNS);

export function recordsCsv(records: LedgerRecord[]): string {
  return lines(RECORD_COLUMNS, records);
}

function usageColumns(by: Dimension[]): Columns<UsageRow> {
  const groups: Columns<UsageRow> = by.map((name) => [name, ({ group }) => group[name]]);
  return [...groups, ...fields<UsageRow>(UsageFigures.keyof().options)];
}

export function usageCsvHeader(by: Dimension[]): string {
  return header(usageColumns(by));
}

export function usageCsv(by: Dimension[], rows: UsageRow[]): string {
  return lines(usageColumns(by), rows);
}
