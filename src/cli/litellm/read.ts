import { parseDocument, type ScalarTag } from 'yaml';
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

export function readYaml(path: string): unknown {
  const text = readText(path);
  const document = parseDocument(text, { merge: true, customTags: [OLD_BOOLEANS] });
  // The parser's messages quote the file, and these files often hold keys.
  const problems = document.errors.map(({ linePos, code }) => {
    return `line ${linePos?.[0].line}, column ${linePos?.[0].col}: ${code.toLowerCase().replaceAll('_', ' ')}`;
  });
  if (problems.length && /^\t/m.test(text)) problems.unshift('lines are indented with tabs; YAML needs spaces');
  if (problems.length) throw syntaxProblems(path, text, problems);
  try {
    return document.toJS({ maxAliasCount: MAX_ALIAS_EXPANSIONS });
  } catch (error) {
    throw fileProblems(path, [reasonOf(error).replace(/:.*/s, '')]);
  }
}
