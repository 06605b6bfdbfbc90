import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { validate } from '../../src/protocol/validate.ts';
import { Backend } from '../../src/runner/adapters/index.ts';
import { PIXEL } from '../support/normalized.ts';
import { nodeRunning, runAdapter } from './run-adapter.ts';

const run = (command, task = 'hi', options = {}) => runAdapter({ adapter: 'command', command }, task, options);

/** A killed orphan stays a zombie where nothing reaps it. */
const isAlive = (pid) => /^[^Z]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout.trim());

afterEach(() => vi.unstubAllEnvs());

test('writes a lone user message as it is, so that nothing in it is run or expanded', async () => {
  const prompt = '--help $(echo no) `echo no` @notes.txt /clear; * ~ \u2028 한국\r\n';
  expect(await run(['cat'], prompt)).toMatchObject({ text: prompt, finish: { reason: 'stop' } });
});

test('writes a conversation as a labelled transcript', async () => {
  const messages = ['system', 'user', 'assistant', 'user'].map((role, index) => ({ role, text: `t${index}` }));
  expect((await run(['cat'], { messages })).text).toBe('System: t0\n\nUser: t1\n\nAssistant: t2\n\nUser: t3\n');
});

test('carries 4 MB of multi-byte text both ways, and survives a command that reads none of it', async () => {
  const prompt = '한😀a'.repeat(500_000);
  expect((await run(['cat'], prompt)).text === prompt).toBe(true);
  expect(await run(['echo', 'no'], prompt)).toMatchObject({ text: 'no\n', finish: { reason: 'stop' } });
});

test('runs in an empty folder, gone afterwards, with only allowlisted variables', async () => {
  for (const name of ['IOP_RUNNER_TOKEN', 'AWS_SECRET_ACCESS_KEY', 'WANTED']) vi.stubEnv(name, 'canary');
  const command = nodeRunning('console.log(JSON.stringify([process.cwd(), fs.readdirSync("."), process.env]))');
  const { text } = await runAdapter({ adapter: 'command', command, pass_env: ['WANTED'], env: { SET: '1' } }, 'hi');
  const [cwd, files, env] = JSON.parse(text);
  expect([files, existsSync(cwd), env.SET]).toEqual([[], false, '1']);
  expect(Object.keys(env).filter((name) => env[name] === 'canary')).toEqual(['WANTED']);
});

test.each([
  [['sh', '-c', 'echo secret >&2; exit 3'], 'exited with status 3'],
  [['sh', '-c', 'kill -9 $$'], 'was ended by SIGKILL'],
  [['./no-such-program'], 'could not start (ENOENT)'],
])('reports how %j failed, and nothing of this machine', async (command, fate) => {
  const { error, finish } = await run(command);
  expect([error.code, error.message, finish]).toEqual(['run_failed', `The backend's program ${fate}.`, undefined]);
});

test('cancelling kills the whole tree, even children that ignore SIGTERM or leave the group', async () => {
  const stubborn = 'process.on("SIGTERM", () => {}); setTimeout(() => {}, 60000); console.log(process.pid);';
  const spawnBoth = `for (const detached of [false, true])
    child_process.spawn(process.execPath, ['-e', ${JSON.stringify(stubborn)}], { detached, stdio: 'inherit' });`;
  const abort = new AbortController();
  const onEvent = ({ text }) => text.split('\n').length > 3 && abort.abort();
  const { text, error } = await run(nodeRunning(spawnBoth + stubborn), 'hi', { signal: abort.signal, onEvent });
  expect(error.code).toBe('run_failed');
  await expect.poll(() => text.trim().split('\n').map(isAlive)).toEqual([false, false, false]);
});

test('a child left in the background neither holds the run open nor outlives it', async () => {
  const { text, finish } = await run(['sh', '-c', 'sleep 60 & echo $!']);
  expect(finish.reason).toBe('stop');
  await expect.poll(() => isAlive(text.trim())).toBe(false);
});

test('ends an endless command at max_tokens or at a stop sequence', async () => {
  const limited = (sampling) => run(['yes', 'abc'], { sampling });
  expect(await limited({ max_tokens: 2 })).toMatchObject({ text: 'abc\nabc\n', finish: { reason: 'length' } });
  expect(await limited({ stop: ['\na'] })).toMatchObject({ text: 'abc', finish: { stop_sequence: '\na' } });
});

test.each([
  ['tools', { tools: [{ name: 'f', parameters: {} }] }],
  ['format', { format: 'json' }],
  ['messages', { messages: [{ role: 'user', text: '', images: [{ media_type: 'image/png', data: PIXEL }] }] }],
  ['model', { kind: 'embed', input: ['a'] }],
])('refuses %s before it starts anything', async (param, task) => {
  expect(await run(['echo', 'ran'], task)).toMatchObject({ text: '', error: { code: 'unsupported_parameter', param } });
});

test.each([
  [{ adapter: 'command', command: 'tr a b' }, 'there is no shell'],
  [{ adapter: 'command', command: [] }, 'name a program'],
  [{ adapter: 'command', command: ['cat'], pass_env: ['IOP_RUNNER_TOKEN'] }, 'never gets them'],
  [{ adapter: 'command', command: ['cat'], concurency: 2 }, 'did you mean "concurrency"'],
  [{ adapter: 'codex' }, 'allow_host_access = true'],
  [{ adapter: 'olama' }, 'set adapter to'],
])('explains what is wrong with %j', (backend, advice) => {
  expect(validate(Backend, backend).problems).toEqual([expect.stringContaining(advice)]);
});
