import { describe, expect, onTestFinished, test } from 'vitest';
import { startScriptedOllama } from '../runners/support.ts';
import { until } from '../support/http.ts';
import { beginStream, chunk } from '../support/provider.ts';
import { connections, connectRunner, spawnRunner } from '../support/runner.ts';
import { PATHS, servedBy, startPool, times, untilHeld } from './support.ts';

const firstByteMs = async ({ gateway }, reply) => (await gateway.recordOf(reply)).timing.first_byte_ms;

describe.each([...PATHS, 'tunnel'])('a %s', (type) => {
  test('that never answers holds nobody for 10 s, those in its line included, and later callers not at all', async () => {
    const pool = await startPool({ frozen: { type, slots: 2 }, spare: { priority: 1 } });
    pool.frozen.freeze();
    const replies = await Promise.all(times(6, (index) => pool.ask(undefined, { fields: { stream: index % 2 > 0 } })));
    expect(replies.map(servedBy)).toEqual(Array(6).fill('spare'));
    for (const reply of replies) expect(await firstByteMs(pool, reply)).toBeLessThan(10_000);
    expect((await pool.gateway.recordOf(await pool.ask())).attempts).toEqual([{ provider: 'spare', status: 200 }]);
    expect(await pool.status('frozen')).toMatchObject({ up: false, detail: expect.stringMatching(/not answer/) });

    pool.frozen.serve();
    await until('traffic to return', async () => servedBy(await pool.ask()) === 'frozen');
  });

  test('that is only slow to begin runs the request once', async () => {
    const pool = await startPool({ slow: { type, probe_timeout_s: 1 }, spare: { priority: 1 } });
    pool.slow.hold();
    const reply = pool.ask();
    await until('a few probes', () => (pool.slow.server ?? pool.slow.ollama).probes >= 2);
    pool.slow.held[0]();
    expect([servedBy(await reply), pool.slow.prompts().length, pool.spare.prompts()]).toEqual(['slow', 1, []]);
  });
});

test('a stream whose member freezes is cut, and not left for its idle timeout', async () => {
  const pool = await startPool({ first: { probe_timeout_s: 1 }, spare: { priority: 1 } });
  pool.first.server.reply = (response) => beginStream(response).write(chunk({ content: 'a' }));
  const reply = await pool.ask('hi', { fields: { stream: true }, onData: pool.first.freeze });
  expect([reply.complete, pool.spare.prompts()]).toEqual([false, []]);
  expect(await pool.gateway.recordOf(reply)).toMatchObject({
    outcome: 'truncated',
    error: { code: 'provider_unreachable' },
  });
});

test('two frozen members of three hold a caller for less than 10 s together', async () => {
  const pool = await startPool({ a: {}, b: { priority: 1 }, spare: { priority: 2 } });
  for (const member of [pool.a, pool.b]) member.freeze();
  const reply = await pool.ask();
  expect([servedBy(reply), await firstByteMs(pool, reply)]).toEqual(['spare', expect.toSatisfy((ms) => ms < 10_000)]);
});

test('a call is not given up for an unanswered probe when it has nowhere else to go', async () => {
  const pool = await startPool({ busy: { probe_timeout_s: 1 }, old: { priority: 1 } });
  await pool.gateway.admin.call('drainProvider', { params: { name: 'old' } });
  pool.busy.hold();
  const reply = pool.ask();
  await untilHeld(pool.busy, 1);
  pool.busy.freeze();
  await until('it to count as frozen', () => pool.gateway.logs.join().includes('provider_down'));
  expect((await pool.status('busy')).up).toBe(false);
  pool.busy.held[0]();
  expect(servedBy(await reply)).toBe('busy');
});

test("a member's refusal is given at once, sooner than wait for a frozen one", async () => {
  const pool = await startPool({ frozen: { probe_timeout_s: 1 }, busy: {} });
  pool.frozen.freeze();
  pool.busy.refuse(429);
  await pool.status('frozen');
  expect(servedBy(await pool.ask())).toBe(429);
});

test.each(PATHS)('a %s that answers probes but whose calls time out is tested, and loses its traffic', async (type) => {
  const pool = await startPool({ hung: { type, first_byte_timeout_s: 0.3 }, spare: { priority: 1 } });
  pool.hung.hold();
  expect((await pool.askInTurn(2)).map(servedBy)).toEqual([504, 504]);
  await until('it to be down', async () => !(await pool.status('hung')).up, 20_000);
  expect((await pool.status('hung')).detail).toContain('stuck');
  expect(servedBy(await pool.ask())).toBe('spare');

  // The test call is still open, as it would be on a model that is slow to load.
  pool.hung.serve();
  pool.hung.held.at(-1)();
  await until('traffic to return', async () => servedBy(await pool.ask()) === 'hung');
});

test('a lone server that answers no probe while it works is waited for', async () => {
  const pool = await startPool({ only: { probe_timeout_s: 1, slots: 1 } });
  pool.only.hold();
  const replies = [pool.ask(), pool.ask()];
  await untilHeld(pool.only, 1);
  pool.only.freeze();
  expect((await pool.status('only')).up).toBe(false);
  pool.only.serve();
  pool.only.held[0]();
  expect((await Promise.all(replies)).map(servedBy)).toEqual(['only', 'only']);
});

test.each(['another provider', 'another runner'])('a run on a frozen runner goes to %s within 10 s', async (where) => {
  const pool = await startPool({
    office: { type: 'runner' },
    ...(where === 'another provider' && { spare: { priority: 1 } }),
  });
  await pool.office.runner.stop();
  const frozen = await spawnRunner(pool.gateway, { providers: ['office'], config: pool.office.runnerConfig });
  onTestFinished(() => frozen.stop());
  if (!pool.spare) {
    const other = await startScriptedOllama();
    other.answer = (call) => call.finish('spare');
    const runner = await connectRunner(pool.gateway, { providers: ['office'], config: other.config() });
    onTestFinished(() => runner.stop());
  }
  frozen.child.kill('SIGSTOP');
  const reply = await pool.ask();
  expect(servedBy(reply)).toBe('spare');
  expect(await firstByteMs(pool, reply)).toBeLessThan(10_000);
  expect((await pool.gateway.recordOf(await pool.ask())).attempts).toHaveLength(1);

  frozen.child.kill('SIGCONT');
  await until('traffic to return', async () => servedBy(await pool.ask()) === 'office');
});

test.each([
  ['has no runner', (pool) => pool.office.runner.stop(), {}],
  ['cannot take the request', () => {}, { logprobs: true }],
])('a call is not given up for a target that %s', async (_, prepare, fields) => {
  const pool = await startPool({ busy: { probe_timeout_s: 1 }, office: { type: 'runner', priority: 1 } });
  await prepare(pool);
  pool.busy.hold();
  const reply = pool.ask('hi', { fields });
  await untilHeld(pool.busy, 1);
  pool.busy.freeze();
  await until('it to count as frozen', () => pool.gateway.logs.join().includes('"provider_down","provider":"busy"'));
  await pool.status('busy');
  pool.busy.held[0]();
  expect(servedBy(await reply)).toBe('busy');
});

test('a server whose slots are all taken by calls that hang is tested in the first to come free', async () => {
  const pool = await startPool({ hung: { slots: 1, first_byte_timeout_s: 3 }, spare: { priority: 1 } });
  pool.hung.hold();
  const replies = await Promise.all(times(8, () => pool.ask()));
  expect(replies.map(servedBy).sort()).toEqual([504, 504, 504, ...Array(5).fill('spare')]);
});

test('the models of a frozen Ollama that a runner follows stay on offer as frozen', async () => {
  const pool = await startPool({ office: { type: 'runner' }, spare: { priority: 1 } });
  await pool.office.runner.stop();
  pool.office.ollama.models = ['b'];
  const runner = await connectRunner(pool.gateway, { providers: ['office'], ollamaUrl: pool.office.ollama.url });
  onTestFinished(() => runner.stop());
  pool.office.freeze();
  await until('the runner to notice', () => runner.logs.join().includes('b is down'), 20_000);
  await expect
    .poll(() => connections(pool.gateway))
    .toMatchObject([{ backends: [{ name: 'b', down: expect.any(String) }] }]);
  pool.office.serve();
  await until('traffic to return', async () => servedBy(await pool.ask()) === 'office');
});
