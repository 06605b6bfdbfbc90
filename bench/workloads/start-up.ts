import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { median } from '../measure/statistics.ts';
import { send } from '../rig/caller.ts';
import { CLI } from '../rig/runner.ts';
import { startScript } from '../rig/workerd.ts';
import type { Figures, Settings, Workload } from '../workload.ts';

const BUNDLE = join(import.meta.dirname, '../../dist/worker/index.js');

/** Median times of the real thing and of its floor, started in turn. */
async function timeStarts(settings: Settings, real: () => unknown, floor: () => unknown): Promise<Figures> {
  const timed = async (start: () => unknown): Promise<number> => {
    const startedAt = performance.now();
    await start();
    return performance.now() - startedAt;
  };
  const realMs: number[] = [];
  const floorMs: number[] = [];
  for (let round = settings.rounds ?? (settings.quick ? 2 : 15); round > 0; round--) {
    realMs.push(await timed(real));
    floorMs.push(await timed(floor));
  }
  return { start_ms: median(realMs), floor_start_ms: median(floorMs) };
}

/** Starts the posted source in a new isolate, with no bindings, and answers with its reply to one request. */
const LOADER = `export default {
  async fetch(request, env) {
    const code = { ...env.COMPATIBILITY, mainModule: 'index.js', modules: { 'index.js': await request.text() } };
    return env.LOADER.get(crypto.randomUUID(), () => code).getEntrypoint().fetch('http://iop/healthz');
  },
};`;

async function workerStart(settings: Settings): Promise<Figures> {
  const loader = await startScript(LOADER, ({ compatibilityDate = '', compatibilityFlags = [] }) => ({
    workerLoaders: { LOADER: {} },
    bindings: { COMPATIBILITY: { compatibilityDate, compatibilityFlags } },
  }));
  const starter = (body: Buffer) => async (): Promise<void> => {
    const reply = await send(loader, { path: '', body });
    if (!reply.complete || reply.status === 500) throw new Error(`the Worker did not start: ${reply.body}`);
  };
  const bundle = readFileSync(BUNDLE);
  const empty = Buffer.from('export default { fetch: () => new Response() };');
  return { ...(await timeStarts(settings, starter(bundle), starter(empty))), bundle_kb: bundle.length / 1000 };
}

const node =
  (...args: string[]) =>
  (): unknown =>
    execFileSync(process.execPath, args);

export const startUpWorkloads: Workload[] = [
  {
    name: 'cli-start',
    summary: '`iop --help`, beside a Node that does nothing',
    run: (settings) => timeStarts(settings, node(CLI, '--help'), node('/dev/null')),
  },
  { name: 'worker-start', summary: 'a new isolate to its first reply, beside an empty Worker', run: workerStart },
];
