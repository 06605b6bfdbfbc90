import type { Edit } from '../bytes.ts';
import { JsonDocument, type JsonNode } from './document.ts';

/** A field to add, where nothing is at `path` and nothing but objects are on the way to it. */
export interface Insertion {
  path: string[];
  value: unknown;
}

type Fields = Record<string, unknown>;

/** The last node on `path` that exists, and how many steps lead to it. */
export function follow(json: JsonDocument, path: readonly string[]): { node: JsonNode; depth: number } {
  let node = JsonDocument.ROOT;
  let depth = 0;
  for (const step of path) {
    const child = json.member(node, step);
    if (child === undefined) break;
    node = child;
    depth++;
  }
  return { node, depth };
}

/** Edits that add each field at the end of the deepest object that is already there. */
export function insertionEdits(json: JsonDocument, insertions: readonly Insertion[]): Edit[] {
  const additions = new Map<JsonNode, Fields>();
  for (const { path, value } of insertions) {
    const { node, depth } = follow(json, path);
    let fields: Fields = additions.get(node) ?? Object.create(null);
    additions.set(node, fields);
    for (const step of path.slice(depth, -1)) {
      fields[step] ??= Object.create(null);
      fields = fields[step] as Fields;
    }
    fields[path.at(-1) as string] = value;
  }
  return Array.from(additions, ([object, fields]) => {
    const closingBrace = json.end(object) - 1;
    const separator = json.next(object) < json.after(object) ? ',' : '';
    return { start: closingBrace, end: closingBrace, text: separator + JSON.stringify(fields).slice(1, -1) };
  });
}
