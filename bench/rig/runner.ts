import { type ChildProcess, spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { until } from '../../test/support/http.ts';
import { killAtEnd, scratchDir } from './cleanup.ts';
import type { Gateway } from './gateway.ts';

export const CLI = join(import.meta.dirname, '../../bin/iop.js');

export interface RunnerPlan {
  name: string;
  providers: string[];
  /** The contents of runner.toml. */
  config: object;
}

/** Makes a runner token, and returns a function that starts `iop runner` with it. */
export async function prepareRunner(gateway: Gateway, plan: RunnerPlan): Promise<() => ChildProcess> {
  const { token } = await gateway.admin.call('createRunner', { body: { name: plan.name, providers: plan.providers } });
  const cwd = scratchDir();
  writeFileSync(join(cwd, 'runner.toml'), stringify(plan.config));
  const env = { PATH: process.env.PATH, IOP_URL: gateway.url, IOP_RUNNER_TOKEN: token };
  return () =>
    killAtEnd(spawn(process.execPath, [CLI, 'runner', '--config', 'runner.toml'], { cwd, env, stdio: 'ignore' }));
}

function untilConnections(gateway: Gateway, runner: string, count: number): Promise<unknown> {
  const hasCount = async (): Promise<boolean> => {
    const { runners } = await gateway.admin.call('listRunners');
    return runners.find(({ name }) => name === runner)?.connections.length === count;
  };
  return until(`the runner ${runner} to have ${count} connections`, hasCount, 60_000);
}

/** A runner has a connection for each of its providers. */
export const untilConnected = (gateway: Gateway, plan: RunnerPlan): Promise<unknown> =>
  untilConnections(gateway, plan.name, plan.providers.length);

export const untilDisconnected = (gateway: Gateway, plan: RunnerPlan): Promise<unknown> =>
  untilConnections(gateway, plan.name, 0);
