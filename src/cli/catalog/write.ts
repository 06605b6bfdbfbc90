import type { Command } from 'commander';
import { parse } from 'smol-toml';
import { Catalog } from '../../protocol/catalog.ts';
import { spellPath } from '../../protocol/validate.ts';
import { checked, writeNewFile } from '../files.ts';
import { printable } from '../output.ts';
import { CATALOG_FILE } from './file.ts';

/** A table to write: its keys in order, those left undefined skipped, and any closing comments. */
export interface DraftTable {
  fields: Record<string, unknown>;
  comments?: string[];
}

export interface Draft {
  comments: string[];
  providers: Map<string, DraftTable>;
  models: Map<string, DraftTable>;
}

export interface OutputOptions {
  output: string;
  force?: boolean;
}

export function withOutputOptions(command: Command): Command {
  return command
    .option('-o, --output <file>', 'the file to write', CATALOG_FILE)
    .option('--force', 'replace that file if it exists');
}

const given = (fields: object): [string, unknown][] =>
  Object.entries(fields).filter(([, value]) => value !== undefined);

/** The TOML library writes neither inline tables nor comments, and this file is for people to read and edit. */
function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return printable(JSON.stringify(value));
  return `{ ${given(value).map(assignment).join(', ')} }`;
}

const assignment = ([key, value]: [string, unknown]): string => `${printable(spellPath([key]))} = ${inline(value)}`;

const comment = (text: string): string => `# ${printable(text)}`.trimEnd();

function tableText(path: string[], { fields, comments = [] }: DraftTable): string {
  const lines = given(fields).map(([key, value]) =>
    key === 'targets' && Array.isArray(value) && value.length > 1
      ? `targets = [\n${value.map((target) => `  ${inline(target)},\n`).join('')}]`
      : assignment([key, value]),
  );
  return [`[${printable(spellPath(path))}]`, ...lines, ...comments.map(comment)].join('\n');
}

/** Writes a catalog, after reading its text back to be sure that `iop check` would take it. */
export function writeCatalog(draft: Draft, { output, force }: OutputOptions): Catalog {
  const tables = (['providers', 'models'] as const).flatMap((section) =>
    [...draft[section]].map(([name, table]) => tableText([section, name], table)),
  );
  const text = `${[draft.comments.map(comment).join('\n'), ...tables].join('\n\n')}\n`;
  const catalog = checked(`The catalog for ${output}`, Catalog, parse(text));
  writeNewFile(output, text, force);
  return catalog;
}
