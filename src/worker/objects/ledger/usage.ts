import type { Dimension, UsageRow } from '../../../protocol/admin/ledger.ts';
import type { Filter } from '../../ledger/queries.ts';
import { ceilTo, DAY_MS, floorTo, HOUR_MS } from '../../ledger/time.ts';
import type { Refusal } from '../../ledger/wire.ts';
import { roundUsd } from '../../usage/price.ts';
import { SUMMED_MODEL, TOTALS, TOTALS_OF_RECORDS, TOTALS_OF_ROLLUPS } from './measures.ts';
import { NO_NAME, USAGE_DAYS, USAGE_HOURS, USAGE_PEOPLE } from './rollups.ts';
import { whereOf } from './search.ts';
import { type Where, yieldToRequests } from './sql.ts';
import type { Tables } from './tables.ts';

/** Records are summed this much at a time, with a pause for waiting requests after each. */
const RECORD_PIECE_MS = 4 * HOUR_MS;

const MAX_GROUPS = 50_000;
const TOO_MANY_GROUPS: Refusal = {
  refused: 'invalid_request',
  message: `That is more than ${MAX_GROUPS} groups. Ask for CSV, a shorter range, a filter or fewer dimensions.`,
};

interface Level {
  table: string;
  stepMs: number;
}

/** A range of time and the rollup that covers it exactly; with none, it is summed from the records. */
export interface Piece {
  table?: string;
  sinceMs: number;
  untilMs: number;
}

/** Covers a range with whole steps of the coarsest level, and what is left at each end with the finer ones. */
function piecesOf(sinceMs: number, untilMs: number, [level, ...finer]: Level[]): Piece[] {
  if (sinceMs >= untilMs) return [];
  if (!level) {
    const endMs = Math.min(untilMs, sinceMs + RECORD_PIECE_MS);
    return [{ sinceMs, untilMs: endMs }, ...piecesOf(endMs, untilMs, [])];
  }
  const [from, to] = [ceilTo(sinceMs, level.stepMs), floorTo(untilMs, level.stepMs)];
  if (from >= to) return piecesOf(sinceMs, untilMs, finer);
  return [
    { table: level.table, sinceMs: from, untilMs: to },
    ...piecesOf(to, untilMs, finer),
    ...piecesOf(sinceMs, from, finer),
  ];
}

/** An end of the range whose records are gone moves out to a whole day, which the rollups still have. */
export function rangeOf(
  { sinceMs = 0, untilMs = Number.POSITIVE_INFINITY }: Filter,
  prunedBeforeMs: number,
): [number, number] {
  if (sinceMs >= prunedBeforeMs || sinceMs >= untilMs) return [sinceMs, untilMs];
  return [floorTo(sinceMs, DAY_MS), floorTo(untilMs, DAY_MS) < prunedBeforeMs ? ceilTo(untilMs, DAY_MS) : untilMs];
}

const CREDITS = 'credits';
export const SUMS = [...TOTALS, 'credited_tokens', 'credited_usd'] as const;
export type Sums = Record<(typeof SUMS)[number], number>;

/** Everything that has to be summed for a filter. Fold first. */
export function piecesFor(tables: Tables, filter: Filter, by: Dimension[]): Piece[] {
  const filtered = Object.keys(filter.equal);
  const byRoute = [...by, ...filtered].every((name) => name === 'day' || USAGE_DAYS.by.includes(name));
  const [sinceMs, untilMs] = rangeOf(filter, tables.prunedBeforeMs.value);
  const pieces = piecesOf(sinceMs, untilMs, byRoute ? [USAGE_DAYS, USAGE_HOURS] : [USAGE_PEOPLE]);
  return filtered.every(isCreditedBy) ? [...pieces, { table: CREDITS, sinceMs, untilMs }] : pieces;
}

/** A credit is to a key, and to no model, provider or person. */
const isCreditedBy = (name: string): boolean => name === 'key' || name === 'team';

function groupSql(name: Dimension, table: string | undefined): string {
  if (name === 'day') return `date(${table ? 'start_ms' : 'started_ms'} / ${DAY_MS} * 86400, 'unixepoch')`;
  if (table === CREDITS) return isCreditedBy(name) ? name : 'NULL';
  return table ? `nullif(${name}, ${NO_NAME})` : name === 'model' ? SUMMED_MODEL : name;
}

function sumsSql(table: string | undefined): string {
  if (table !== CREDITS)
    return `${table ? TOTALS_OF_ROLLUPS : TOTALS_OF_RECORDS}, 0 AS credited_tokens, 0 AS credited_usd`;
  const none = TOTALS.map((name) => `0 AS ${name}`);
  return `${none}, total(credited_tokens) AS credited_tokens, total(credited_usd) AS credited_usd`;
}

/** The query for a piece's groups: their `names` as a JSON array, and SUMS. */
export function pieceQuery({ table, ...range }: Piece, equal: Filter['equal'], by: Dimension[]): [string, Where] {
  const where = table
    ? whereOf({ equal }).and('start_ms >= ? AND start_ms < ?', range.sinceMs, range.untilMs)
    : whereOf({ equal, ...range });
  if (!table && equal.model !== undefined) where.and(`${SUMMED_MODEL} IS NOT NULL`);
  const names = `json_array(${by.map((name) => groupSql(name, table))})`;
  const isDerived = (name: Dimension): boolean => !table || table === CREDITS || name === 'day';
  const groups = by.length > 0 ? `GROUP BY ${by.map((name) => (isDerived(name) ? groupSql(name, table) : name))}` : '';
  const query = `SELECT ${names} AS names, ${sumsSql(table)} FROM ${table ?? 'records'} WHERE ${where} ${groups}
    HAVING ${table && table !== CREDITS ? 'total(requests)' : 'count(*)'} > 0`;
  return [query, where];
}

export function addSums(sums: Sums, more: Sums): Sums {
  for (const name of SUMS) sums[name] += more[name];
  return sums;
}

export function usageRow(by: Dimension[], names: string, sums: Sums): UsageRow {
  const values: (string | null)[] = JSON.parse(names);
  const row = { group: Object.fromEntries(by.map((name, place) => [name, values[place]])) } as UsageRow;
  for (const name of SUMS) row[name] = name.includes('usd') ? roundUsd(sums[name]) : sums[name];
  const input = sums.input_tokens_reported + sums.input_tokens_estimated;
  const output = sums.output_tokens_reported + sums.output_tokens_estimated;
  row.charged_tokens = input + output + sums.kept_tokens - sums.credited_tokens;
  row.charged_usd = roundUsd(sums.cost_usd_reported + sums.cost_usd_estimated + sums.kept_usd - sums.credited_usd);
  return row;
}

function compareGroups(by: Dimension[], a: UsageRow, b: UsageRow): number {
  const name = by.find((dimension) => a.group[dimension] !== b.group[dimension]);
  if (!name) return 0;
  return (a.group[name] ?? '') < (b.group[name] ?? '') ? -1 : 1;
}

/** Totals of ended records, in the order of their groups. Fold first. */
export async function sumUsage(tables: Tables, filter: Filter, by: Dimension[]): Promise<UsageRow[] | Refusal> {
  const groups = new Map<string, Sums>();
  for (const piece of piecesFor(tables, filter, by)) {
    const [query, { values }] = pieceQuery(piece, filter.equal, by);
    for (const sums of tables.sql
      .exec<Sums & { names: string }>(`${query} LIMIT ${MAX_GROUPS + 1}`, ...values)
      .toArray()) {
      const earlier = groups.get(sums.names);
      if (earlier) addSums(earlier, sums);
      else groups.set(sums.names, sums);
    }
    if (groups.size > MAX_GROUPS) return TOO_MANY_GROUPS;
    if (!piece.table) await yieldToRequests();
  }
  return Array.from(groups, ([names, sums]) => usageRow(by, names, sums)).sort((a, b) => compareGroups(by, a, b));
}
