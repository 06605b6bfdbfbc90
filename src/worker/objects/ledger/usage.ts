import type { Dimension, Totals, UsageRow } from '../../../protocol/admin/ledger.ts';
import type { Filter } from '../../ledger/queries.ts';
import { ceilTo, DAY_MS, floorTo, HOUR_MS } from '../../ledger/time.ts';
import type { Refusal } from '../../ledger/wire.ts';
import { addTotals, TOTALS_OF_RECORDS, TOTALS_OF_ROLLUPS, zeroTotals } from './measures.ts';
import { NO_NAME, USAGE_DAYS, USAGE_HOURS, USAGE_PEOPLE } from './rollups.ts';
import { whereOf } from './search.ts';
import { yieldToRequests } from './sql.ts';
import type { Tables } from './tables.ts';

/** Records are summed this much at a time, with a pause for waiting requests after each. */
const RECORD_PIECE_MS = 4 * HOUR_MS;

const MAX_GROUPS = 50_000;
const TOO_MANY_GROUPS: Refusal = {
  refused: 'invalid_request',
  message: `That is more than ${MAX_GROUPS} groups. Ask for a shorter range, a filter or fewer dimensions.`,
};

interface Level {
  table: string;
  stepMs: number;
}

/** A range of time and the rollup that covers it exactly; with none, it is summed from the records. */
interface Piece {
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
function rangeOf(
  { sinceMs = 0, untilMs = Number.POSITIVE_INFINITY }: Filter,
  prunedBeforeMs: number,
): [number, number] {
  if (sinceMs >= prunedBeforeMs || sinceMs >= untilMs) return [sinceMs, untilMs];
  return [floorTo(sinceMs, DAY_MS), floorTo(untilMs, DAY_MS) < prunedBeforeMs ? ceilTo(untilMs, DAY_MS) : untilMs];
}

type Sum = Totals & Record<Dimension, string | null>;

function sumPiece(sql: SqlStorage, { table, ...range }: Piece, equal: Filter['equal'], by: Dimension[]): Sum[] {
  const where = table
    ? whereOf({ equal }).and('start_ms >= ? AND start_ms < ?', range.sinceMs, range.untilMs)
    : whereOf({ equal, ...range });
  const day = `${table ? 'start_ms' : 'started_ms'} / ${DAY_MS}`;
  const names = by.map((name) =>
    name === 'day' ? `date(${day} * 86400, 'unixepoch') AS day` : `nullif(${name}, ${NO_NAME}) AS ${name}`,
  );
  const groups = by.length > 0 ? `GROUP BY ${by.map((name) => (name === 'day' ? day : name))}` : '';
  const columns = [...names, table ? TOTALS_OF_ROLLUPS : TOTALS_OF_RECORDS];
  const query = `SELECT ${columns} FROM ${table ?? 'records'} WHERE ${where} ${groups}
    HAVING ${table ? 'total(requests)' : 'count(*)'} > 0 LIMIT ${MAX_GROUPS + 1}`;
  return sql.exec<Sum>(query, ...where.values).toArray();
}

function compareGroups(by: Dimension[], a: UsageRow, b: UsageRow): number {
  const name = by.find((dimension) => a.group[dimension] !== b.group[dimension]);
  if (!name) return 0;
  return (a.group[name] ?? '') < (b.group[name] ?? '') ? -1 : 1;
}

/** Totals of ended records, in the order of their groups. Fold first. */
export async function sumUsage(tables: Tables, filter: Filter, by: Dimension[]): Promise<UsageRow[] | Refusal> {
  const named = [...by, ...Object.keys(filter.equal)];
  const byRoute = named.every((name) => name === 'day' || USAGE_DAYS.by.includes(name));
  const levels = byRoute ? [USAGE_DAYS, USAGE_HOURS] : [USAGE_PEOPLE];
  const rows = new Map<string, UsageRow>();
  for (const piece of piecesOf(...rangeOf(filter, tables.prunedBeforeMs.value), levels)) {
    for (const sum of sumPiece(tables.sql, piece, filter.equal, by)) {
      const id = JSON.stringify(by.map((name) => sum[name]));
      const row = rows.get(id) ?? { group: Object.fromEntries(by.map((name) => [name, sum[name]])), ...zeroTotals() };
      addTotals(row, sum);
      rows.set(id, row);
      if (rows.size > MAX_GROUPS) return TOO_MANY_GROUPS;
    }
    if (!piece.table) await yieldToRequests();
  }
  return [...rows.values()].sort((a, b) => compareGroups(by, a, b));
}
