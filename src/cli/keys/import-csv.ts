import { CsvError, type Options, parse } from 'csv-parse/sync';
import { ImportedKey } from '../../protocol/admin/keys.ts';
import { hintFor } from '../../protocol/hint.ts';
import { fileProblems } from '../files.ts';

const DELIMITERS = [',', ';', '\t', '|'];
const COLUMNS = Object.keys(ImportedKey.shape);
/** Columns for people, which can set no limit. */
const REMARKS = /^(notes?|remarks?|comments?|description|owner|email|created(_at)?)$/;
const SYNONYMS = new Map([
  ['sha_256', 'sha256'],
  ['hash', 'sha256'],
  ['expires', 'expires_at'],
]);

export interface Row {
  place: string;
  fields: Record<string, unknown>;
}

interface Header {
  /** Counted from 0. */
  line: number;
  delimiter: string;
  columns: string[];
}

function columnName(cell: string): string {
  const name = cell
    .replaceAll('"', '')
    .trim()
    .toLowerCase()
    .replace(/[\s-]+/g, '_');
  return SYNONYMS.get(name) ?? name;
}

/** The first line that names both required columns, under any title; it also shows which delimiter the file uses. */
function findHeader(lines: string[]): Header | undefined {
  for (const [line, text] of lines.entries()) {
    for (const delimiter of DELIMITERS) {
      const columns = text.split(delimiter).map(columnName);
      if (columns.includes('name') && columns.includes('sha256')) return { line, delimiter, columns };
    }
  }
  return undefined;
}

/** A column that is not understood is refused: skipping a misspelt limit would leave its keys unlimited. */
function headerProblems({ line, columns }: Header): string[] {
  return columns.flatMap((name, index) => {
    if (!name || REMARKS.test(name)) return [];
    if (columns.indexOf(name) < index) return [`line ${line + 1}: there are two columns named "${name}"; remove one`];
    if (COLUMNS.includes(name)) return [];
    return [`line ${line + 1}: unknown column "${name}"; remove it, or ${hintFor(name, COLUMNS)}`];
  });
}

function records(path: string, lines: string[], header: Header): { line: number; cells: string[] }[] {
  const options: Options = {
    delimiter: header.delimiter,
    record_delimiter: '\n',
    relax_column_count: true,
    trim: true,
    skip_records_with_empty_values: true,
    info: true,
  };
  const offset = header.line + 1;
  try {
    const parsed = parse(lines.slice(offset).join('\n'), options) as unknown as {
      record: string[];
      info: { lines: number };
    }[];
    return parsed.map(({ record, info }) => ({ line: offset + info.lines, cells: record }));
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    // The library's message quotes the cell, which could be a key pasted in by mistake.
    throw fileProblems(path, [`line ${offset + Number(error.lines)}: a quote is misplaced or never closed`]);
  }
}

export function csvRows(path: string, text: string): Row[] {
  const lines = text.split('\n');
  const header = findHeader(lines);
  if (!header) throw fileProblems(path, ['it needs a header row with the columns name and sha256']);
  const { columns } = header;
  const problems = headerProblems(header);
  const rows = records(path, lines, header).map(({ line, cells }): Row => {
    if (cells.some((cell, index) => cell && !columns[index])) {
      problems.push(`line ${line}: a value has no column; put quotes around one that holds "${header.delimiter}"`);
    }
    const named = cells.flatMap((cell, index) =>
      cell.trim() && COLUMNS.includes(columns[index] ?? '') ? [[columns[index], cell.trim()]] : [],
    );
    return { place: `line ${line}`, fields: Object.fromEntries(named) };
  });
  if (problems.length) throw fileProblems(path, problems);
  return rows;
}
