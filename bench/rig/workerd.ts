import { Agent } from 'node:http';
import type { V4WorkerOptions } from 'miniflare';
import { type Runtime, type RuntimeOptions, startRuntime } from '../../src/cli/local/runtime.ts';
import { atEnd, scratchDir } from './cleanup.ts';
import { ownWorkerds } from './process.ts';

/** Something that takes calls: the gateway, the floor or the peer. */
export interface Target {
  url: string;
  pid: number;
  agent: Agent;
  headers: Record<string, string>;
}

export interface Workerd extends Target {
  runtime: Runtime;
  stop(): Promise<void>;
}

/** workerd closes a connection that has been idle for 5 s, so the caller drops it sooner. */
const IDLE_CONNECTION_MS = 4000;

/** A workerd process of its own. Start one at a time: the new process is found by comparing before and after. */
export async function startWorkerd(options: Partial<RuntimeOptions>): Promise<Workerd> {
  const before = ownWorkerds();
  const runtime = await startRuntime({ port: 0, secrets: {}, ...options, stateDir: options.stateDir ?? scratchDir() });
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 2048, timeout: IDLE_CONNECTION_MS });
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => (stopped ??= runtime.stop().finally(() => agent.destroy()));
  atEnd(stop);
  const pid = ownWorkerds().find((candidate) => !before.includes(candidate));
  if (!pid) throw new Error('workerd started, but is not among the children of this process');
  return { url: runtime.url, pid, agent, headers: {}, runtime, stop };
}

/** Another Worker in the gateway's place, with the same runtime, compatibility settings and kind of socket. */
export function startScript(
  script: string,
  extra?: (gateway: V4WorkerOptions) => Partial<V4WorkerOptions>,
): Promise<Workerd> {
  return startWorkerd({
    customize(workers) {
      const gateway = workers[0] as V4WorkerOptions;
      const { name, compatibilityDate, compatibilityFlags, unsafeDirectSockets } = gateway;
      workers.splice(0, workers.length, {
        name,
        compatibilityDate,
        compatibilityFlags,
        unsafeDirectSockets,
        ...extra?.(gateway),
        modules: [{ type: 'ESModule', path: 'index.js', contents: script }],
      });
    },
  });
}

/** The floor: the least that any gateway on this runtime could do. */
export function startFloor(providerUrl: string): Promise<Workerd> {
  return startScript(`export default { fetch(request) { return fetch(${JSON.stringify(providerUrl)}, request); } };`);
}
