import { isDeepStrictEqual } from 'node:util';
import { spellPath } from '../../protocol/validate.ts';
import { print, printable } from '../output.ts';

/** `before` is absent for an addition, and `after` for a removal. */
export interface Change {
  path: string;
  before?: unknown;
  after?: unknown;
}

const isContainer = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

export function difference(before: unknown, after: unknown, path: PropertyKey[] = []): Change[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!isContainer(before) || !isContainer(after) || Array.isArray(before) !== Array.isArray(after)) {
    return [{ path: spellPath(path), before, after }];
  }
  const [old, next] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
  return [...new Set([...old.keys(), ...next.keys()])].flatMap((key) =>
    difference(old.get(key), next.get(key), [...path, Array.isArray(before) ? Number(key) : key]),
  );
}

export function printChanges(changes: Change[]): void {
  for (const { path, before, after } of changes) {
    const [from, to] = [JSON.stringify(before), JSON.stringify(after)];
    if (before === undefined) print(printable(`+ ${path} = ${to}`), 'green');
    else if (after === undefined) print(printable(`- ${path}`), 'red');
    else print(printable(`~ ${path}: ${from} -> ${to}`), 'yellow');
  }
}
