// What the gate's own checks cost: in slots, in each other's time, and in alarms.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { sleep, until } from '../support/http.ts';
import { connectRunner } from '../support/runner.ts';
import { servedBy, startPool } from './support.ts';

/** `stuck` has a test call open, and `other` has one slot. Each has a model of its name, with a spare behind it. */
async function startWithStuckServer() {
  const first_byte_timeout_s = 0.3;
  const model = (provider) => ({
    targets: [provider, 'spare'].map((name, priority) => ({ provider: name, model: 'b', priority })),
  });
  const pool = await startPool(
    { stuck: { first_byte_timeout_s }, other: { slots: 1, first_byte_timeout_s, queue_timeout_s: 1 }, spare: {} },
    { models: { stuck: model('stuck'), other: model('other') } },
  );
  pool.stuck.hold();
  await pool.askInTurn(2, { model: 'stuck' });
  await until('the test call', () => pool.stuck.server.tests.length);
  return pool;
}

test("a test call that waits for a stuck server's holds no slot meanwhile, and is made in its turn", async () => {
  const pool = await startWithStuckServer();
  pool.other.hold();
  await pool.askInTurn(2, { model: 'other' });
  pool.other.serve();
  await sleep(1500);
  expect([servedBy(await pool.ask('hi', { model: 'other' })), pool.other.server.tests]).toEqual(['other', []]);
  await until('its turn', () => pool.other.server.tests.length, 12_000);
});

test('an overdue test call gives way as soon as another is due', async () => {
  const pool = await startWithStuckServer();
  await until('it to be overdue', () => pool.gateway.logs.join().includes('provider_down'), 15_000);
  const [overdue] = pool.stuck.server.tests;
  expect(overdue.closed).toBe(false);
  pool.other.hold();
  await pool.askInTurn(2, { model: 'other' });
  await until('the other test call', () => pool.other.server.tests.length && overdue.closed, 4000);
});

const LOGS_ALARMS = `
import { ProviderGate as Gate } from './index.js';
export * from './index.js';
export { default } from './index.js';
export class ProviderGate extends Gate {
  async alarm() {
    await super.alarm();
    if ((await this.ctx.storage.getAlarm()) > Date.now() + 60_000) console.warn('the gate rests');
  }
}`;

const customize = ([{ modules, modulesRoot }]) =>
  modules.unshift({ type: 'ESModule', path: join(modulesRoot, 'alarms.js'), contents: LOGS_ALARMS });

async function startWithoutRunner(type) {
  const pool = await startPool({ office: { type }, spare: { priority: 1 } }, { customize });
  await pool.office.runner.stop();
  await until('it to be down', async () => !(await pool.status('office')).up);
  await until('the gate to rest', () => pool.gateway.logs.join().includes('the gate rests'));
  return pool;
}

test.each(['runner', 'tunnel'])(
  'a %s that is not connected lets the gate rest, and is used on its return',
  async (type) => {
    const pool = await startWithoutRunner(type);
    const runner = await connectRunner(pool.gateway, { providers: ['office'], config: pool.office.runnerConfig });
    onTestFinished(() => runner.stop());
    await until('traffic to return', async () => servedBy(await pool.ask()) === 'office');
  },
);

test('a provider with no runner is used once it becomes a server', async () => {
  const pool = await startWithoutRunner('runner');
  pool.catalog.providers.office = pool.catalog.providers.spare;
  await pool.gateway.apply(pool.catalog);
  await until('traffic to return', async () => (await pool.ask()).headers['x-iop-provider'] === 'office');
});
