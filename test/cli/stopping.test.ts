import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { adminClient } from '../../src/client/admin.ts';
import { startScriptedOllama, untilOpen } from '../runners/support.ts';
import { send, sleep, until } from '../support/http.ts';
import { liveProcesses } from '../support/process-group.ts';
import { beginStream, chunk, startProvider } from '../support/provider.ts';
import { folder, startDev } from './support/cli.ts';

let provider;
let ollama;
beforeEach(async () => {
  [provider, ollama] = await Promise.all([startProvider(), startScriptedOllama()]);
  provider.reply = (response) => beginStream(response).write(chunk({ content: 'first words' }));
  ollama.models = ['b'];
  ollama.answer = (call) => call.say('first words');
  return provider.stop;
});

const MODELS = ['direct', 'tunnel', 'run'];
const PRICE = 'price = { input = 15, output = 60 }';

/** Each provider has one slot. `spare` would take over from the runner, if a stop let its calls fail. */
const catalog = (more = '') => `
providers.direct = { type = "openai", url = "${provider.url}", max_concurrency = 1 }
providers.tunnel = { type = "openai", via = "runner", max_concurrency = 1 }
providers.run = { type = "runner" }
providers.spare = { type = "openai", url = "${provider.url}" ${more} }
models.direct = { targets = [{ provider = "direct", model = "served" }], ${PRICE} }
models.tunnel = { targets = [{ provider = "tunnel", model = "served" }], ${PRICE} }
models.run = { targets = [{ provider = "run", model = "b" }, { provider = "spare", priority = 1 }], ${PRICE} }
`;

async function start(cwd) {
  const dev = await startDev([], { cwd, detached: true, env: { NEW_KEY: 'value' } });
  return { ...dev, admin: adminClient(dev.url, dev.admin_token) };
}

/** An `iop dev` in its own process group. For each model one stream is running, and two are in line. */
async function startBusy() {
  const cwd = folder({
    'iop.toml': catalog(),
    'runner.toml': `backends.b = { adapter = "ollama", url = "${ollama.url}", concurrency = 1 }
                    tunnels.tunnel.url = "${provider.url}"`,
  });
  const dev = await start(cwd);
  const { key } = await dev.admin.call('createKey', { body: { name: 'budgeted', budget_usd: 50 } });
  const call = (model, onData) =>
    send(`${dev.url}/v1/chat/completions`, {
      headers: { 'x-api-key': key },
      body: { model, stream: true, max_tokens: 32_000, messages: [{ role: 'user', content: 'hi' }] },
      onData,
    });
  await Promise.all(
    MODELS.map((model) => new Promise((began) => call(model, (text) => text.includes('first words') && began()))),
  );
  for (const model of [...MODELS, ...MODELS]) call(model);
  await untilOpen(dev, 9);
  return { cwd, dev };
}

async function expectSettled({ admin }) {
  const { records } = await admin.call('listRequests');
  expect(records.map(({ outcome }) => outcome)).toEqual(Array(9).fill('cancelled'));
  const charged = records.filter(({ cost_usd }) => cost_usd.value);
  expect(charged.map(({ model }) => model).sort()).toEqual(MODELS.toSorted());
  for (const { usage } of charged) expect(usage.output_tokens.value).toBeGreaterThan(0);
  const { spent_usd } = (await admin.call('listKeys')).keys.find(({ name }) => name === 'budgeted');
  expect(spent_usd).toBeCloseTo(
    charged.reduce((sum, { cost_usd }) => sum + cost_usd.value, 0),
    6,
  );
  expect(spent_usd).toBeLessThan(0.01);
  expect([...provider.seen, ...ollama.calls].map(({ closed }) => closed)).toEqual([true, true, true]);
}

test.each(['SIGINT', 'SIGTERM', 'SIGHUP'])(
  '%s to the whole group settles each call with what it used',
  async (name) => {
    const { cwd, dev } = await startBusy();
    process.kill(-dev.child.pid, name);
    // As npm does, which passes on the signal that it was sent along with the group.
    await sleep(20);
    process.kill(dev.child.pid, name);
    expect(await dev.child).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining('abandoned') });
    const next = await start(cwd);
    await expectSettled(next);
    await next.stop();
  },
);

test('so does the restart for a new secret, after which the runner serves again', async () => {
  const { cwd, dev } = await startBusy();
  writeFileSync(join(cwd, 'iop.toml'), catalog(', api_key_secret = "NEW_KEY"'));
  await dev.child.prints('stderr', 'Applied iop.toml');
  await expectSettled(dev);
  provider.reset();
  await until('the tunnel to be back', async () => (await dev.chat('tunnel')).status === 200);
  await dev.stop();
});

test('a kill of the whole group leaves no workerd, and the next stop does not wait for the records that it left', async () => {
  const { cwd, dev } = await startBusy();
  const workerd = Number(execFileSync('pgrep', ['-P', String(dev.child.pid), '-x', 'workerd']));
  process.kill(-dev.child.pid, 'SIGKILL');
  await until('workerd to go', () => !liveProcesses().some(({ pid }) => pid === workerd));
  const next = await start(cwd);
  expect(await next.stop()).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining('abandoned') });
});
