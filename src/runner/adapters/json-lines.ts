import type * as z from 'zod';
import { RunFailure } from './failure.ts';

const MAX_LINE_CHARS = 64 * 1024 * 1024;

/** Splits at \n alone. node:readline also splits at U+2028, which JSON allows inside a string. */
export async function* lines(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let pending = '';
  for await (const chunk of chunks) {
    const [first = '', ...rest] = chunk.split('\n');
    pending += first;
    if (pending.length > MAX_LINE_CHARS) throw new RunFailure('run_failed', 'The backend sent a line of over 64 MiB.');
    for (const piece of rest) {
      if (pending.trim()) yield pending;
      pending = piece;
    }
  }
  if (pending.trim()) yield pending;
}

/** Undefined unless `text` is JSON of that shape. */
export function parseJson<Schema extends z.ZodType>(schema: Schema, text: string): z.output<Schema> | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The lines of a known shape. Agents print many others, and add kinds with each release. */
export async function* knownLines<Schema extends z.ZodType>(
  schema: Schema,
  chunks: AsyncIterable<string>,
): AsyncGenerator<z.output<Schema>> {
  for await (const line of lines(chunks)) {
    const value = parseJson(schema, line);
    if (value !== undefined) yield value;
  }
}
