import { existsSync, globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readCatalog } from '../../src/cli/catalog/file.ts';
import { readToml } from '../../src/cli/files.ts';
import { readKeyFile } from '../../src/cli/keys/import-file.ts';
import { programFor } from '../../src/cli/program.ts';
import { RunnerConfig } from '../../src/runner/index.ts';
import { folder, ROOT } from './support/cli.ts';

const pages = globSync(['README.md', 'docs/**/*.md'], { cwd: ROOT }).map((page) => ({
  page,
  text: readFileSync(join(ROOT, page), 'utf8'),
}));

function blocks(language) {
  const fenced = new RegExp(`^ *\`\`\`${language}\\n(.*?)^ *\`\`\``, 'gms');
  return pages.flatMap(({ page, text }) =>
    [...text.matchAll(fenced)].map(({ 1: block, index }) => [
      `${page}:${text.slice(0, index).split('\n').length}`,
      block,
    ]),
  );
}

const saved = (text) => join(folder({ example: text }), 'example');

/** The arguments of each call of the CLI in a shell script, those inside $(...) included. */
function callsIn(script) {
  const start = /(?:^|[|;&(])\s*(?:\w+=(?:'[^']*'|"[^"]*"|[^\s(]*)\s+)*(?:npx |scripts\/)?iop(?= |$)/gm;
  const word = /[ \t]+((?:'[^']*'|"[^"]*"|[^\s'"|;&<>()#])+)/gy;
  const joined = script.replaceAll('\\\n', ' ');
  return [...joined.matchAll(start)].map(({ 0: matched, index }) =>
    [...joined.slice(index + matched.length).matchAll(word)].map(([, text]) =>
      text.replace(/'([^']*)'|"([^"]*)"/g, '$1$2'),
    ),
  );
}

const allCommands = (command) => [command, ...command.commands.flatMap(allCommands)];

/** Runs the real parser on `args`, with no action. Gives what it printed, and throws if it refuses them. */
async function parse(args) {
  const program = await programFor(args);
  let printed = '';
  for (const command of allCommands(program)) {
    command.configureOutput({ writeOut: (text) => (printed += text), writeErr: () => {} });
    if (command.commands.length === 0) command.action(() => {});
  }
  await program.parseAsync(args, { from: 'user' }).catch((error) => {
    if (error.exitCode !== 0) throw new Error(`iop ${args.join(' ')}: ${error.message}`);
  });
  return printed;
}

test('the checks below see calls in each position, and refuse a wrong one', async () => {
  const script = `A=1 scripts/iop dev \\\n --port 0 # x\nK=$(iop keys create 'a b')\necho | npx iop status > iop\nsource iop.env`;
  expect(callsIn(script)).toEqual([['dev', '--port', '0'], ['keys', 'create', 'a b'], ['status']]);
  await expect(parse(['keys', 'create', 'a', '--rmp', '1'])).rejects.toThrow('unknown option');
  await expect(parse(['usage', '--since', 'soon'])).rejects.toThrow('is invalid');
});

describe('the manual', () => {
  test.each(blocks('toml'))('has valid TOML at %s', (_, block) => {
    const isRunner = block.trimStart().startsWith('# runner.toml');
    expect(() => (isRunner ? readToml(saved(block), RunnerConfig) : readCatalog(saved(block)))).not.toThrow();
  });

  test.each(blocks('sh').filter(([, block]) => callsIn(block).length))('has valid commands at %s', async (_, block) => {
    for (const args of callsIn(block)) await expect(parse(args)).resolves.toBeTypeOf('string');
  });

  test('describes no way for a caller to select a response mode, and links only to pages that exist', () => {
    for (const { page, text } of pages) {
      expect(text, page).not.toMatch(/response[_ -]mode|x-iop-(mode|route)|x-iop-provider:/i);
      const links = [...text.matchAll(/\]\(([\w./-]+)[#)]/g)].map(([, path]) => join(ROOT, dirname(page), path));
      expect(links.filter((path) => !existsSync(path))).toEqual([]);
    }
  });

  test('has a valid key file', () => {
    const [[, block]] = blocks('csv').filter(([place]) => place.startsWith('docs/cli.md'));
    expect(readKeyFile(saved(block))).toMatchObject([{ name: 'ci', models: ['qwen', 'llama'] }]);
  });
});

const names = (await programFor([])).commands.map((command) => command.name());

test.each(names)('the help of iop %s has examples that parse, and the manual lists it', async (name) => {
  const examples = callsIn((await parse([name, '--help'])).split('Examples:')[1] ?? '');
  expect(examples).not.toEqual([]);
  for (const args of examples) await parse(args);
  expect(pages.find(({ page }) => page === 'docs/cli.md').text).toMatch(new RegExp(`^\\| .*\`${name}[ \`]`, 'm'));
});
