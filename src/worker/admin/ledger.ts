import { Dimension, type RecordFilter, type UsageRow } from '../../protocol/admin/ledger.ts';
import type { LedgerRecord } from '../../protocol/record.ts';
import type { Env } from '../env.ts';
import { GatewayError } from '../errors.ts';
import type { Changes, Filter } from '../ledger/queries.ts';
import { isRequestId } from '../ledger/request-id.ts';
import { type StoredRow, toRecord } from '../ledger/row.ts';
import { ledger } from '../ledger/stub.ts';
import { accepted, isRefusal } from '../ledger/wire.ts';
import { RECORDS_CSV_HEADER, recordsCsv, usageCsv, usageCsvHeader } from './csv.ts';
import { type AdminApp, serve } from './serve.ts';
import { JSON_LINES, streamed } from './streamed.ts';

/** A small page is collected soon after it is sent; but a request may make only 10,000 calls, so not smaller. */
const EXPORT_PAGE_RECORDS = 256;
const CSV = 'text/csv; charset=utf-8';

function filterOf({ since, until, bad_tool_calls, tried, ...names }: RecordFilter): Filter {
  const [sinceMs, untilMs] = [since, until].map((time) => (time === undefined ? undefined : Date.parse(time)));
  if (sinceMs !== undefined && untilMs !== undefined && sinceMs > untilMs) {
    throw new GatewayError('invalid_request', 'since: this is later than until; swap them');
  }
  return { sinceMs, untilMs, tried, equal: bad_tool_calls ? { ...names, bad_tool_calls: 1 } : names };
}

function dimensionsOf(by = ''): Dimension[] {
  const names = new Set(by.split(',').map((name) => name.trim().toLowerCase()));
  names.delete('');
  return Array.from(names, (name) => {
    const { data } = Dimension.safeParse(name);
    if (data) return data;
    throw new GatewayError(
      'invalid_request',
      `by: ${JSON.stringify(name)} is not one of ${Dimension.options.join(', ')}`,
    );
  });
}

/** From a change cursor to the end of the ledger as it is now. */
async function changeRange(env: Env, after = '0'): Promise<[afterSeq: number, untilSeq: number]> {
  const lastSeq = await ledger(env).lastSeq();
  if (after === 'latest') return [lastSeq, lastSeq];
  if (/^\d+$/.test(after) && Number(after) <= lastSeq) return [Number(after), lastSeq];
  throw new GatewayError('invalid_request', 'after: give a cursor that this gateway returned, or "latest"');
}

async function readChanges(
  env: Env,
  filter: Filter,
  limit: number,
  range: [number, number],
): Promise<{ records: LedgerRecord[]; throughSeq: number }> {
  const { rows, throughSeq }: Changes = JSON.parse(await ledger(env).listChanges(filter, limit, ...range));
  return { records: rows.map(toRecord), throughSeq };
}

async function* exportPages(env: Env, filter: Filter, asCsv: boolean, range: [number, number]): AsyncGenerator<string> {
  if (asCsv) yield RECORDS_CSV_HEADER;
  for (let [afterSeq, untilSeq] = range; afterSeq < untilSeq; ) {
    const { records, throughSeq } = await readChanges(env, filter, EXPORT_PAGE_RECORDS, [afterSeq, untilSeq]);
    if (records.length === 0) return;
    yield asCsv ? recordsCsv(records) : records.map((record) => `${JSON.stringify(record)}\n`).join('');
    afterSeq = throughSeq;
  }
}

async function* reportPages(env: Env, report: number, by: Dimension[]): AsyncGenerator<string> {
  yield usageCsvHeader(by);
  for (;;) {
    const rows: UsageRow[] = JSON.parse(await ledger(env).takeReportPage(report, by));
    if (rows.length === 0) return;
    yield usageCsv(by, rows);
  }
}

function serveRecords(app: AdminApp): void {
  serve(app, 'getRequest', async ({ env, params }) => {
    const row: StoredRow | null = JSON.parse(await ledger(env).getRequest(params.id));
    if (!row) throw new GatewayError('not_found', `The ledger has no record ${JSON.stringify(params.id)}.`);
    return toRecord(row);
  });

  serve(app, 'listRequests', async ({ env, query: { limit, cursor, ...filter } }) => {
    if (cursor !== undefined && !isRequestId(cursor)) {
      throw new GatewayError('invalid_request', 'cursor: give the next_cursor of the page before');
    }
    const rows: StoredRow[] = JSON.parse(await ledger(env).listRequests(filterOf(filter), limit + 1, cursor));
    const records = rows.slice(0, limit).map(toRecord);
    return { records, next_cursor: rows.length > limit ? (records.at(-1)?.id ?? null) : null };
  });

  serve(app, 'listChanges', async ({ env, query: { limit, after, ...filter } }) => {
    const { records, throughSeq } = await readChanges(env, filterOf(filter), limit, await changeRange(env, after));
    return { records, cursor: String(throughSeq) };
  });

  serve(app, 'exportRequests', async ({ env, query: { format, after, ...filter } }) => {
    const range = await changeRange(env, after);
    const headers = { 'content-type': format === 'csv' ? CSV : JSON_LINES, 'x-iop-cursor': String(range[1]) };
    return streamed(exportPages(env, filterOf(filter), format === 'csv', range), headers);
  });
}

function serveUsage(app: AdminApp): void {
  serve(app, 'getUsage', async ({ env, query: { by, ...filter } }) => {
    const report = accepted(await ledger(env).sumUsage(filterOf(filter), dimensionsOf(by)));
    return new Response(report, { headers: { 'content-type': 'application/json' } });
  });

  serve(app, 'exportUsage', async ({ env, query: { by, ...filter } }) => {
    const dimensions = dimensionsOf(by);
    const whole = await ledger(env).sumUsage(filterOf(filter), dimensions);
    const headers = { 'content-type': CSV };
    if (!isRefusal(whole))
      return new Response(usageCsvHeader(dimensions) + usageCsv(dimensions, JSON.parse(whole).rows), { headers });
    const report = await ledger(env).prepareReport(filterOf(filter), dimensions);
    return streamed(reportPages(env, report, dimensions), headers);
  });

  serve(app, 'getSeries', ({ env, query }) => ledger(env).readSeries(query.window));
}

export function serveLedger(app: AdminApp): void {
  serveRecords(app);
  serveUsage(app);
}
