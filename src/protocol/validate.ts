import * as z from 'zod';
import { hintFor } from './hint.ts';

export type Validated<T> = { ok: true; value: T } | { ok: false; problems: string[] };

/** A strict object whose complaint about an unknown key says which are legal. */
export function table<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const legal = Object.keys(shape);
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => `unknown key ${JSON.stringify(key)}; ${hintFor(key, legal)}`).join(' ')
        : undefined,
  });
}

/** Spells a path as it would be written in TOML: `models."llama3.2".targets[0]`. */
export function spellPath(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => {
    if (typeof step === 'number') return `[${step}]`;
    return /^[\w-]+$/.test(String(step)) ? `.${String(step)}` : `.${JSON.stringify(String(step))}`;
  });
  return steps.join('').replace(/^\./, '');
}

/** Checks `input`, giving one line per problem, each led by the place where it is. */
export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown): Validated<z.output<Schema>> {
  const result = schema.safeParse(input, {
    error: (issue) =>
      issue.code === 'invalid_type' && issue.input === undefined ? `missing; add it (${issue.expected})` : undefined,
  });
  if (result.success) return { ok: true, value: result.data };
  const problems = result.error.issues.map((issue) => {
    const message = issue.code === 'invalid_key' ? (issue.issues[0]?.message ?? issue.message) : issue.message;
    return issue.path.length ? `${spellPath(issue.path)}: ${message}` : message;
  });
  return { ok: false, problems };
}
