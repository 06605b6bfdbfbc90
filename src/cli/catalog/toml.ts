// The TOML library writes neither inline tables nor comments, and these files are for people to read and edit.
import { spellPath } from '../../protocol/validate.ts';
import { printable } from '../output.ts';

/** A table to write: its keys in order, those left undefined skipped, and any closing comments. */
export interface DraftTable {
  fields: Record<string, unknown>;
  comments?: string[];
}

const given = (fields: object): [string, unknown][] =>
  Object.entries(fields).filter(([, value]) => value !== undefined);

function inline(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(inline).join(', ')}]`;
  if (typeof value !== 'object' || value === null) return printable(JSON.stringify(value));
  return `{ ${given(value).map(assignment).join(', ')} }`;
}

const assignment = ([key, value]: [string, unknown]): string => `${printable(spellPath([key]))} = ${inline(value)}`;

const comment = (text: string): string => `# ${printable(text)}`.trimEnd();

function linesOf([key, value]: [string, unknown]): string[] {
  if (key === 'targets' && Array.isArray(value) && value.length > 1) {
    return ['targets = [', ...value.map((target) => `  ${inline(target)},`), ']'];
  }
  const apis = key === 'defaults' ? given(Object(value)) : [];
  return apis.length > 1 ? apis.map((api) => `defaults.${assignment(api)}`) : [assignment([key, value])];
}

/** A file of opening comments, top-level settings, and a `[section.name]` for each table of each section. */
export function tomlText(
  comments: string[],
  settings: Record<string, unknown>,
  sections: Record<string, ReadonlyMap<string, DraftTable>>,
): string {
  const tables = Object.entries(sections).flatMap(([section, byName]) =>
    [...byName].map(([name, table]) => [
      `[${printable(spellPath([section, name]))}]`,
      ...given(table.fields).flatMap(linesOf),
      ...(table.comments ?? []).map(comment),
    ]),
  );
  const blocks = [comments.map(comment), given(settings).map(assignment), ...tables].filter((lines) => lines.length);
  return `${blocks.map((lines) => lines.join('\n')).join('\n\n')}\n`;
}
