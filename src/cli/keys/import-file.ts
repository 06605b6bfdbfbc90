import { InvalidArgumentError } from 'commander';
import { ImportedKey } from '../../protocol/admin/keys.ts';
import { validate } from '../../protocol/validate.ts';
import { fileProblems, parseJson, readText } from '../files.ts';
import { parseDate } from '../values/time.ts';
import { csvRows, type Row } from './import-csv.ts';
import { SETTINGS } from './settings.ts';

const MAX_KEYS = 10_000;

// A span would mean a new time at each import, so only dates are taken here.
const PARSERS = new Map<string, (text: string) => unknown>([
  ...Object.entries(SETTINGS).map(([name, { parse }]) => [name, parse] as const),
  ['name', String],
  ['expires_at', parseDate],
  ['models', (text) => SETTINGS.models.parse(text.replace(/[;\n]/g, ','))],
]);

function jsonRows(path: string, text: string): Row[] {
  const parsed = parseJson(path, text);
  const list = Array.isArray(parsed) ? parsed : (parsed as { keys?: unknown }).keys;
  if (!Array.isArray(list)) throw fileProblems(path, ['give a list of keys, like [{"name": "ci", "sha256": "..."}]']);
  return list.map((fields, index) => ({ place: `key ${index + 1}`, fields: { ...fields } }));
}

/** Reads the fields that came as text, as the command line would. */
function typedFields({ place, fields }: Row, problems: string[]): Record<string, unknown> {
  const typed = Object.entries(fields).flatMap(([name, value]) => {
    const parse = PARSERS.get(name);
    if (typeof value !== 'string' || !parse) return [[name, value]];
    try {
      return value.trim() ? [[name, parse(value.trim().normalize())]] : [];
    } catch (error) {
      if (!(error instanceof InvalidArgumentError)) throw error;
      problems.push(`${place}: ${name}: ${error.message}`);
      return [];
    }
  });
  return Object.fromEntries(typed);
}

/** The keys in a CSV or JSON file. One bad row fails them all, so that an import is never half done. */
export function readKeyFile(path: string): ImportedKey[] {
  const text = readText(path);
  const rows = /^\s*[[{]/.test(text) ? jsonRows(path, text) : csvRows(path, text);
  if (rows.length === 0) throw fileProblems(path, ['it has no keys']);
  if (rows.length > MAX_KEYS) throw fileProblems(path, ['it has more than 10,000 keys; split it']);
  const keys: ImportedKey[] = [];
  const problems: string[] = [];
  const firstUse = new Map<string, string>();
  for (const row of rows) {
    const result = validate(ImportedKey, typedFields(row, problems));
    if (!result.ok) {
      problems.push(...result.problems.map((problem) => `${row.place}: ${problem}`));
      continue;
    }
    keys.push(result.value);
    for (const field of ['name', 'sha256'] as const) {
      const earlier = firstUse.get(`${field} ${result.value[field]}`);
      if (earlier) problems.push(`${row.place}: ${field}: the same as in ${earlier}; remove one`);
      else firstUse.set(`${field} ${result.value[field]}`, row.place);
    }
  }
  if (problems.length) throw fileProblems(path, problems);
  return keys;
}
