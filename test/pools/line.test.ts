import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { send, until } from '../support/http.ts';
import { PATHS, servedBy, startPool, times, untilHeld } from './support.ts';

/** Lets a held member finish one call at a time. */
async function serveInTurn(member, count, first = 0) {
  for (let turn = first; turn < count; turn++) {
    await untilHeld(member, turn + 1);
    member.held[turn]();
  }
}

describe.each(PATHS)("in a %s's line", (type) => {
  test.each(PATHS)('a waiter takes the first slot to come free, on an equal %s too', async (otherType) => {
    const pool = await startPool({ slow: { type, slots: 1 }, quick: { type: otherType, slots: 1 } });
    for (const member of [pool.slow, pool.quick]) member.hold();
    const replies = times(12, () => pool.ask());
    await Promise.all([pool.untilOpen(12), untilHeld(pool.slow, 1)]);
    await serveInTurn(pool.quick, 11);
    pool.slow.held[0]();
    expect((await Promise.all(replies)).map(servedBy).sort()).toEqual([...Array(11).fill('quick'), 'slow']);
  });

  test('a wait that runs out goes on to the next priority', async () => {
    const pool = await startPool({ first: { type, slots: 1, queue_timeout_s: 0.5 }, spare: { priority: 1 } });
    pool.first.hold();
    const holder = pool.ask();
    await untilHeld(pool.first, 1);
    const { attempts, timing, outcome } = await pool.gateway.recordOf(await pool.ask());
    expect([outcome, attempts]).toMatchObject([
      'ok',
      [{ provider: 'first', error: 'queue_timeout' }, { provider: 'spare' }],
    ]);
    expect(timing.queue_ms).toBeGreaterThan(300);
    pool.first.held[0]();
    await holder;
  });

  test('another key gets the next free slot, whatever the backlog', async () => {
    const pool = await startPool({ only: { type, slots: 2 } });
    const key = await pool.gateway.newKey('modest');
    pool.only.hold();
    const replies = times(40, () => pool.ask('greedy'));
    await Promise.all([pool.untilWaiting(38), untilHeld(pool.only, 2)]);
    replies.push(pool.ask('modest', { key }));
    await pool.untilWaiting(39);
    pool.only.held[0]();
    await untilHeld(pool.only, 3);
    expect(pool.only.prompts()[2]).toBe('modest');
    await serveInTurn(pool.only, 41, 1);
    await Promise.all(replies);
  });

  test('classes go in order', async () => {
    const pool = await startPool({ only: { type, slots: 1 } });
    pool.only.hold();
    const replies = [pool.ask('holder')];
    await untilHeld(pool.only, 1);
    for (const priority of ['low', 'normal', 'high']) {
      const key = await pool.gateway.newKey(priority, { priority });
      replies.push(...times(2, () => pool.ask(priority, { key })));
      await pool.untilWaiting(replies.length - 1);
    }
    await serveInTurn(pool.only, 7);
    await Promise.all(replies);
    expect(pool.only.prompts().join(' ')).toBe('holder high high normal normal low low');
  });

  test('models that share a provider share its slots', async () => {
    const targets = [{ provider: 'only', model: 'b' }];
    const pool = await startPool({ only: { type, slots: 1 } }, { models: { m: { targets }, n: { targets } } });
    pool.only.hold();
    const replies = ['m', 'n'].map((model) => pool.ask(model, { model }));
    await pool.untilWaiting(1);
    await serveInTurn(pool.only, 2);
    expect((await Promise.all(replies)).map(servedBy)).toEqual(['only', 'only']);
  });

  test('waiters and holders outlast a restart of the gate', async () => {
    const contents = `import worker, { ProviderGate as Gate } from './index.js';
      export * from './index.js';
      export class ProviderGate extends Gate { crash() { this.ctx.abort(); } }
      export default { ...worker, fetch: (request, env, ctx) => request.url.endsWith('/crash')
        ? env.PROVIDER_GATE.getByName('(all)').crash().catch(() => new Response())
        : worker.fetch(request, env, ctx) };`;
    const customize = ([{ modules, modulesRoot }]) =>
      modules.unshift({ type: 'ESModule', path: join(modulesRoot, 'crashing.js'), contents });
    const pool = await startPool({ only: { type, slots: 2 } }, { customize });
    pool.only.hold();
    const replies = times(6, () => pool.ask());
    await Promise.all([pool.untilWaiting(4), untilHeld(pool.only, 2)]);
    await send(`${pool.gateway.url}/crash`);
    await pool.untilWaiting(4);
    expect(pool.only.held).toHaveLength(2);
    await serveInTurn(pool.only, 6);
    expect((await Promise.all(replies)).map(servedBy)).toEqual(Array(6).fill('only'));
  });
});

test('a waiter takes a member that comes back while it waits', async () => {
  const pool = await startPool({ busy: { slots: 1 }, sick: { slots: 1 } });
  pool.sick.refuse(503);
  await until('it to be down', async () => (await pool.ask()) && !(await pool.status('sick')).up);
  pool.busy.hold();
  const replies = times(2, () => pool.ask());
  await pool.untilWaiting(1);
  pool.sick.serve();
  expect(servedBy(await Promise.race(replies))).toBe('sick');
  pool.busy.held[0]();
  await Promise.all(replies);
});

test('a full line sends its excess to the next priority', async () => {
  const pool = await startPool({ first: { slots: 1 }, spare: { priority: 1 } });
  pool.first.hold();
  const replies = times(260, () => pool.ask());
  await expect.poll(() => pool.spare.prompts().length).toBe(3);
  pool.first.serve();
  pool.first.held[0]();
  expect((await Promise.all(replies)).filter((reply) => servedBy(reply) === 'first')).toHaveLength(257);
});

test("a stream in a runner's line is kept alive, and a wait that runs out ends it with an error event", async () => {
  const pool = await startPool({ only: { type: 'runner', slots: 1, queue_timeout_s: 4.5 } });
  pool.only.hold();
  const holder = pool.ask();
  await untilHeld(pool.only, 1);
  const reply = await pool.ask('late', { fields: { stream: true } });
  expect(reply).toMatchObject({ status: 200, text: expect.stringMatching(/: keep-alive.*"code":"queue_timeout"/s) });
  pool.only.held[0]();
  await holder;
});

test('a waiter on a later priority still takes a slot that comes free on an earlier one', async () => {
  const pool = await startPool({ first: { slots: 1, queue_timeout_s: 0.2 }, second: { slots: 1, priority: 1 } });
  for (const member of [pool.first, pool.second]) member.hold();
  const holders = times(2, () => pool.ask());
  await untilHeld(pool.second, 1);
  const waiter = pool.ask();
  await expect.poll(async () => (await pool.status('second')).waiting).toBe(1);
  pool.first.serve();
  pool.first.held[0]();
  expect(servedBy(await waiter)).toBe('first');
  pool.second.held[0]();
  await Promise.all(holders);
});

test('lifting a limit lets in those who wait', async () => {
  const pool = await startPool({ only: { slots: 1 } });
  pool.only.hold();
  const replies = times(3, () => pool.ask());
  await pool.untilWaiting(2);
  delete pool.catalog.providers.only.max_concurrency;
  await pool.gateway.apply(pool.catalog);
  await untilHeld(pool.only, 3);
  for (const answer of pool.only.held) answer();
  expect((await Promise.all(replies)).map(servedBy)).toEqual(['only', 'only', 'only']);
});
