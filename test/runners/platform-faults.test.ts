import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { send } from '../support/http.ts';
import { busySlots, connectRunner } from '../support/runner.ts';
import {
  ask,
  codeOf,
  contentOf,
  countedCommand,
  runnerCatalog,
  untilConnected,
  untilOpen,
  untilTestEnds,
} from './support.ts';

// The real Worker, but its Queue refuses every ticket, and /crash resets a pool as a runtime upgrade would.
const FAULTY_PLATFORM = `
import worker, { RunnerPool as Pool } from './index.js';
export * from './index.js';
export class RunnerPool extends Pool {
  crash() { this.ctx.abort(); }
}
const RUNS = { send: () => Promise.reject(new Error('over quota')) };
export default {
  ...worker,
  fetch: (request, env, ctx) => request.url.endsWith('/crash')
    ? env.RUNNER_POOL.getByName('p').crash().catch(() => new Response())
    : worker.fetch(request, { ...env, RUNS }, ctx),
};`;

let gateway;

async function commandRunner() {
  const command = countedCommand();
  untilTestEnds(gateway, await connectRunner(gateway, { providers: ['p'], config: command.config }));
  return command;
}

beforeAll(async () => {
  gateway = await startGateway({
    catalog: runnerCatalog({ p: {} }),
    customize: ([{ modules, modulesRoot }]) =>
      modules.unshift({ type: 'ESModule', path: join(modulesRoot, 'faulty.js'), contents: FAULTY_PLATFORM }),
  });
});
afterAll(() => gateway.stop());

test('a run is served, and the fault logged, when the Queue refuses its ticket', async () => {
  await commandRunner();
  expect(contentOf(await ask(gateway, 'p', 'served'))).toBe('served');
  await expect.poll(() => gateway.logs.join()).toMatch(/queue_refused.*over quota/);
});

test('when the pool is reset no caller hangs, no command starts twice, and the runner returns', async () => {
  const command = await commandRunner();
  const running = ask(gateway, 'p', 'hold');
  await expect.poll(command.starts).toEqual(['hold']);
  await send(`${gateway.url}/crash`);
  expect(codeOf(await running)).toEqual([502, 'run_failed']);
  await untilOpen(gateway, 0);

  await untilConnected(gateway, 1);
  expect(contentOf(await ask(gateway, 'p', 'after'))).toBe('after');
  expect(command.starts()).toEqual(['hold', 'after']);
  await expect.poll(() => busySlots(gateway)).toBe(0);
});
