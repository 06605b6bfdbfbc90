import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startGateway } from '../../test/support/gateway.ts';
import { startProvider } from '../../test/support/provider.ts';
import { connectRunner } from '../../test/support/runner.ts';
import { KEYS, scriptedEngine, sendRound } from './traffic.mjs';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const LAST_HOUR = 17;

function withMovableClock([worker]) {
  const contents = readFileSync(join(import.meta.dirname, 'clock.mjs'), 'utf8');
  worker.modules.unshift({ type: 'ESModule', path: join(worker.modulesRoot, 'clock.mjs'), contents });
}

function catalogOf(servers) {
  const at = (name, settings) => ({ type: 'openai', url: servers[name].url, ...settings });
  const on = (...providers) => providers.map((provider) => ({ provider, model: 'served' }));
  return {
    providers: {
      'h100-a': at('h100-a', { engine: 'vllm', max_concurrency: 64 }),
      'h100-b': at('h100-b', { engine: 'vllm', max_concurrency: 64 }),
      'lab-4090': at('lab-4090', { engine: 'sglang' }),
      office: { type: 'runner' },
    },
    models: {
      'qwen3-32b': {
        targets: on('h100-a', 'h100-b'),
        price: { input: 0.2, output: 0.6 },
        defaults: { chat: { temperature: 0.6 } },
      },
      'qwen3-coder': { targets: on('h100-a', 'h100-b'), price: { input: 0.4, output: 1.6 } },
      'gemma-3-27b': { targets: on('lab-4090'), price: { input: 0.1, output: 0.3 } },
      shout: { targets: [{ provider: 'office' }] },
    },
  };
}

/** A gateway that has served a working day. Its clock, `nowMs`, reads late tomorrow afternoon. */
export async function startDemo() {
  const [servers, engines] = [{}, {}];
  for (const name of ['h100-a', 'h100-b', 'lab-4090']) {
    engines[name] = { load: 0, failing: 0, reportsUsage: name !== 'lab-4090' };
    servers[name] = Object.assign(await startProvider(), { reply: scriptedEngine(engines[name]) });
  }
  const gateway = await startGateway({ catalog: catalogOf(servers), customize: withMovableClock, key: 'none' });
  const keys = {};
  for (const [name, settings] of Object.entries(KEYS)) keys[name] = await gateway.newKey(name, settings);

  let nowMs = Math.ceil((Date.now() - LAST_HOUR * HOUR_MS) / DAY_MS) * DAY_MS + LAST_HOUR * HOUR_MS;
  for (const endMs = nowMs + DAY_MS - HOUR_MS / 6; nowMs < endMs; ) {
    await fetch(`${gateway.url}/clock`, { method: 'POST', body: String(nowMs) });
    const hour = (nowMs % DAY_MS) / HOUR_MS;
    const load = Math.exp(-(((hour - 10.5) / 2.6) ** 2)) + 0.95 * Math.exp(-(((hour - 16) / 3) ** 2));
    for (const engine of Object.values(engines)) Object.assign(engine, { load, failing: 0.004 });
    if (hour >= 13 && hour < 14) engines['h100-b'].failing = 0.7;
    await sendRound(gateway, keys, 6 + 5 * load);
    nowMs += Math.round(HOUR_MS / (2 + 5 * load));
  }

  // workerd times heartbeats by the true clock, so after a while this runner looks silent and reconnects.
  const config = { backends: { shout: { adapter: 'command', command: ['tr', 'a-z', 'A-Z'], concurrency: 2 } } };
  const runner = await connectRunner(gateway, { providers: ['office'], config });
  async function stop() {
    await runner.stop();
    await Promise.all([gateway, ...Object.values(servers)].map((server) => server.stop()));
  }
  return { gateway, keys, nowMs, stop };
}
