import { setTimeout as sleep } from 'node:timers/promises';
import { type Command, Option } from 'commander';
import type { LedgerRecord } from '../../protocol/record.ts';
import { reasonOf } from '../errors.ts';
import { formatTime } from '../format.ts';
import { connect, refusalOf } from '../gateway.ts';
import { examples } from '../help.ts';
import { outcomeStyle, printRecord, printRecords, requestLine } from '../ledger/describe.ts';
import { type DownloadOptions, download, withDownloadOptions } from '../ledger/download.ts';
import { type RecordFilterOptions, recordFilter, withRecordFilters } from '../ledger/filters.ts';
import { type JsonOption, note, print, show, warn } from '../output.ts';
import { parseCount } from '../values/number.ts';

const MAX_PAGE_RECORDS = 1000;
const POLL_INTERVAL_MS = 500;

type Options = RecordFilterOptions & JsonOption;

async function list(options: Options & { limit: number; cursor?: string }): Promise<void> {
  const gateway = connect();
  const filter = recordFilter(options);
  const records: LedgerRecord[] = [];
  let cursor = options.cursor;
  do {
    const limit = Math.min(options.limit - records.length, MAX_PAGE_RECORDS);
    const page = await gateway.call('listRequests', { query: { ...filter, limit, cursor } });
    records.push(...page.records);
    cursor = page.next_cursor ?? undefined;
  } while (cursor && records.length < options.limit);
  show(options, { records, next_cursor: cursor ?? null }, () => {
    if (records.length) printRecords(records);
    else print('No records match.');
    if (cursor) note(`There are more: raise --limit, or go on with --cursor ${cursor}`, 'dim');
  });
}

async function tail(options: Options): Promise<never> {
  const gateway = connect();
  const query = { ...recordFilter(options), limit: MAX_PAGE_RECORDS };
  let page = await gateway.call('listChanges', { query: { ...query, after: options.since ? undefined : 'latest' } });
  note(`Following ${gateway.url}. Ctrl-C stops.`, 'dim');
  for (let failing = false; ; ) {
    for (const record of page.records) {
      show(options, record, () =>
        print(requestLine(formatTime(record.started_at), record), outcomeStyle(record.outcome)),
      );
    }
    if (page.records.length < MAX_PAGE_RECORDS) await sleep(POLL_INTERVAL_MS);
    try {
      page = await gateway.call('listChanges', { query: { ...query, after: page.cursor } });
      failing = false;
    } catch (error) {
      // A restart or a deploy is waited out; the cursor makes up for the gap.
      if ((refusalOf(error)?.status ?? 500) < 500) throw error;
      if (!failing) warn(`${reasonOf(error)} Trying again.`);
      failing = true;
      page = { ...page, records: [] };
    }
  }
}

async function showRecord(id: string, options: JsonOption): Promise<void> {
  show(options, await connect().call('getRequest', { params: { id } }), printRecord);
}

async function exportRecords(
  options: Options & DownloadOptions & { format: 'jsonl' | 'csv'; after?: string },
): Promise<void> {
  const query = { ...recordFilter(options), format: options.format, after: options.after };
  const headers = await download(options, () => connect().call('exportRequests', { query }));
  const cursor = headers.get('x-iop-cursor');
  if (cursor) note(`For only newer records next time, add --after ${cursor}`, 'dim');
}

export function define(command: Command): void {
  withRecordFilters(command.command('list').description('List records, newest first'))
    .option('-n, --limit <n>', 'how many', parseCount, 50)
    .option('--cursor <cursor>', 'go on from where an earlier list ended')
    .option('--json', 'print JSON')
    .action(list);
  withRecordFilters(command.command('tail').description('Print each record as its request ends'))
    .option('--json', 'print a line of JSON for each')
    .action(tail);
  command
    .command('show')
    .description('Show one record')
    .argument('<id>', "a reply's x-iop-request-id")
    .option('--json', 'print JSON')
    .action(showRecord);
  withDownloadOptions(withRecordFilters(command.command('export').description('Write every record that matches')))
    .addOption(new Option('--format <format>', 'the format').choices(['jsonl', 'csv']).default('jsonl'))
    .addOption(new Option('--json', 'the same as --format jsonl').conflicts('format'))
    .option('--after <cursor>', 'only records that ended since an earlier export')
    .action(exportRecords);
  examples(
    command,
    'iop ledger list --since 1h --outcome provider_error',
    'iop ledger tail --model qwen',
    'iop ledger list --bad-tool-calls',
    'iop ledger export --format csv --since 2027-01-01 --until 2027-02-01 --output january.csv',
  );
}
