import { basename } from 'node:path';
import { type Document, isScalar, LineCounter, parseDocument, type ScalarTag, visit } from 'yaml';
import { reasonOf } from '../errors.ts';
import { fileProblems, readText, syntaxProblems } from '../files.ts';

const MAX_ALIAS_EXPANSIONS = 10_000;

/** LiteLLM reads YAML 1.1, where these words are booleans. */
const OLD_BOOLEANS: ScalarTag = {
  tag: 'tag:yaml.org,2002:bool',
  default: true,
  test: /^(yes|no|on|off)$/i,
  resolve: (word) => /^(yes|on)$/i.test(word),
};

/** Only lines are named, as with errors. */
function repeatedKeyLines(document: Document, lines: LineCounter): number[] {
  const found: number[] = [];
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<unknown>();
      for (const { key } of items) {
        if (!isScalar(key) || key.source === '<<') continue;
        if (seen.has(key.value)) found.push(lines.linePos(key.range?.[0] ?? 0).line);
        seen.add(key.value);
      }
    },
  });
  return found;
}

export function readYaml(path: string, notes: string[]): unknown {
  const text = readText(path);
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { merge: true, uniqueKeys: false, lineCounter, customTags: [OLD_BOOLEANS] });
  // The parser's messages quote the file, and these files often hold keys.
  const problems = document.errors.map(({ linePos, code }) => {
    return `line ${linePos?.[0].line}, column ${linePos?.[0].col}: ${code.toLowerCase().replaceAll('_', ' ')}`;
  });
  if (problems.length && /^\t/m.test(text)) problems.unshift('lines are indented with tabs; YAML needs spaces');
  if (problems.length) throw syntaxProblems(path, text, problems);
  for (const line of repeatedKeyLines(document, lineCounter)) {
    notes.push(`Line ${line} of ${basename(path)} repeats a setting. The last one holds, as in LiteLLM.`);
  }
  try {
    return document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSIONS });
  } catch (error) {
    throw fileProblems(path, [reasonOf(error).replace(/:.*/s, '')]);
  }
}
