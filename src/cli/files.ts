import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { parse, TomlError } from 'smol-toml';
import type * as z from 'zod';
import { validate } from '../protocol/validate.ts';
import { CliError, hasCode, reasonOf } from './errors.ts';
import { printable } from './output.ts';

const MAX_FILE_BYTES = 8 * 1024 * 1024;
const MAX_PROBLEMS_SHOWN = 20;
const PASTE_TRACES: [RegExp, advice: string][] = [
  [/^```/, 'a Markdown fence; remove it'],
  [/^[^#]*\u00a0/, 'a non-breaking space; type a plain one'],
  [/^[^#]*[“”‘’]/, 'curly quotes; type straight ones'],
];

function readBytes(path: string): Buffer {
  try {
    if (statSync(path).size > MAX_FILE_BYTES) throw new Error('it is larger than 8 MiB');
    return readFileSync(path);
  } catch (error) {
    throw new CliError(`Cannot read ${path}: ${reasonOf(error)}.`);
  }
}

/** A UTF-8 file, less any byte order mark, with \n for each line end. */
export function readText(path: string): string {
  const bytes = readBytes(path);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch {
    throw new CliError(`${path} is not UTF-8 text.`, 'Save it again with the encoding UTF-8.');
  }
}

/** One error for all that is wrong with a file. */
export function fileProblems(path: string, problems: string[]): CliError {
  const lines = problems.slice(0, MAX_PROBLEMS_SHOWN).map((problem) => `  ${printable(problem)}`);
  if (problems.length > lines.length) lines.push(`  and ${problems.length - lines.length} more`);
  return new CliError(`${path} is not valid:\n${lines.join('\n')}`);
}

/** `input`, which came from the file at `path`, as `schema` reads it. */
export function checked<Schema extends z.ZodType>(path: string, schema: Schema, input: unknown): z.output<Schema> {
  const result = validate(schema, input);
  if (!result.ok) throw fileProblems(path, result.problems);
  return result.value;
}

/** A syntax error, with any trace of copying from a page or a word processor: a parser's message never names those. */
export function syntaxProblems(path: string, text: string, problems: string[]): CliError {
  const lines = text.split('\n');
  const hints = PASTE_TRACES.flatMap(([pattern, advice]) => {
    const index = lines.findIndex((line) => pattern.test(line));
    return index < 0 ? [] : [`line ${index + 1} has ${advice}`];
  });
  return fileProblems(path, [...hints, ...problems]);
}

function parseToml(path: string): unknown {
  const text = readText(path);
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the file, where someone may have pasted a secret.
    const reason = error.message.split('\n')[0]?.replace('Invalid TOML document: ', '');
    throw syntaxProblems(path, text, [`line ${error.line}, column ${error.column}: ${reason}`]);
  }
}

export function readToml<Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> {
  return checked(path, schema, parseToml(path));
}

export function parseJson(path: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // Only the place is passed on, for the same reason.
    const place = /line \d+ column \d+/.exec(reasonOf(error))?.[0];
    throw syntaxProblems(path, text, [
      `${place ? `${place}: ` : ''}this is not JSON; look for a stray comma, quote or comment`,
    ]);
  }
}

export function readJson<Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> {
  return checked(path, schema, parseJson(path, readText(path)));
}

export function alreadyExists(path: string): CliError {
  return new CliError(`${path} already exists.`, 'Name another file with --output, or replace it with --force.');
}

/** Writes a file, replacing one that is there only if `force`. */
export function writeNewFile(path: string, text: string, force = false): void {
  try {
    writeFileSync(path, text, { flag: force ? 'w' : 'wx' });
  } catch (error) {
    throw hasCode(error, 'EEXIST') ? alreadyExists(path) : new CliError(`Cannot write ${path}: ${reasonOf(error)}.`);
  }
}
