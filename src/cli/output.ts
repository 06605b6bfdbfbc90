import { styleText } from 'node:util';
import { CliError, reasonOf } from './errors.ts';

export type Style = Parameters<typeof styleText>[0];

export interface JsonOption {
  json?: boolean;
}

// Controls move the cursor or retitle the window; the direction marks make one line read as another.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** Anyone's text as one harmless line. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => (character === '\n' ? '\\n' : escaped(character)));
}

/** Text that is safe to show, in colour when `stream` is a terminal that wants it. */
export function paint(text: string, style?: Style, stream: NodeJS.WriteStream = process.stdout): string {
  const safe = text.split('\n').map(printable).join('\n');
  return style ? styleText(style, safe, { stream }) : safe;
}

/** A command's result, on stdout. */
export function print(text: string, style?: Style): void {
  process.stdout.write(`${paint(text, style)}\n`);
}

/** Progress and remarks, on stderr, so that stdout stays fit for a pipe. */
export function note(text: string, style?: Style): void {
  process.stderr.write(`${paint(text, style, process.stderr)}\n`);
}

export function warn(text: string): void {
  note(`warning: ${text}`, 'yellow');
}

/** One line of JSON. */
export function printJson(value: unknown): void {
  process.stdout.write(`${JSON.stringify(value).replace(UNPRINTABLE, escaped)}\n`);
}

/** Prints `value` as JSON under --json, and otherwise lets `forPeople` show it. */
export function show<Value>(options: JsonOption, value: Value, forPeople: (value: Value) => void): void {
  if (options.json) printJson(value);
  else forPeople(value);
}

export function printError(error: unknown): void {
  note(`error: ${reasonOf(error)}`, 'red');
  if (error instanceof CliError && error.next) note(error.next);
  if (process.env.IOP_DEBUG) console.error(error);
}
