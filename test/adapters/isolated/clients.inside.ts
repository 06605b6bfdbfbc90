import { mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { calls, done, said, useScriptedOllama } from '../../support/normalized.ts';
import { CLAUDE, CODEX, codexProvider } from './agents.ts';

const rig = useScriptedOllama({ models: { m: { targets: [{ provider: 'office' }], aliases: ['claude-*', 'gpt-*'] } } });

const cwd = join(homedir(), 'project');
mkdirSync(cwd);
writeFileSync(join(cwd, 'notes.txt'), 'sunny');

/** The model makes these calls, one a turn, and then answers. */
function script(...turns) {
  rig.ollama.reply = (response) =>
    response.end(said({ thinking: 'Hm.' }) + (turns.shift() ?? said({ content: 'All done.' })) + done());
}

const lastResult = () => rig.sent().messages.findLast(({ role }) => role === 'tool');
const offered = () => rig.sent().tools.map((tool) => tool.function.name);

function claude(...args) {
  const { url, key } = rig.gateway;
  const env = { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' };
  return execa(CLAUDE, ['-p', ...args], { cwd, env, input: 'Read the notes.', timeout: 80_000 });
}

function codex(...args) {
  const flags = ['exec', '--skip-git-repo-check', ...codexProvider(`${rig.gateway.url}/v1`), ...args, '-'];
  return execa(process.execPath, [CODEX, ...flags], {
    cwd,
    env: { MODEL_KEY: rig.gateway.key },
    input: 'hi',
    timeout: 80_000,
  });
}

test.each([[[]], [['--model', 'm']]])('Claude Code %j completes a tool loop on a runner-served model', async (args) => {
  script(calls('Read', { file_path: join(cwd, 'notes.txt') }));
  expect((await claude(...args)).stdout).toBe('All done.');
  expect(lastResult()).toMatchObject({ tool_name: 'Read', content: expect.stringContaining('sunny') });
});

test('Claude Code loads a deferred tool', async () => {
  script(calls('ToolSearch', { query: 'select:NotebookEdit', max_results: 1 }));
  expect((await claude()).stdout).toBe('All done.');
  expect(rig.ollama.seen[0].text).not.toContain('"name":"NotebookEdit"');
  expect(offered()).toContain('NotebookEdit');
});

test('Codex completes a loop through a namespaced tool', async () => {
  script(calls('goals__get_goal', {}));
  expect((await codex('-m', 'm')).stdout).toBe('All done.');
  expect(lastResult()).toMatchObject({ tool_name: 'goals__get_goal', content: expect.stringContaining('"goal"') });
});

test("Codex completes a loop through its default model's free-text tool", async () => {
  script(calls('functions__exec', { input: 'text(6 * 7)' }));
  expect((await codex()).stdout).toBe('All done.');
  expect(lastResult().content).toContain('42');
});
