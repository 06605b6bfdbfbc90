import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'smol-toml';
import { RunnerConfig, startRunner } from '../../src/runner/index.ts';
import { temporaryDir } from './gateway.ts';
import { until } from './http.ts';

const CLI = join(import.meta.dirname, '../../bin/iop.js');

let runnersMade = 0;

/** Resolves to `{ name, providers, token }`. */
export const newRunnerToken = (gateway, providers) =>
  gateway.admin.call('createRunner', { body: { name: `runner-${++runnersMade}`, providers } });

/** Every live connection, as the admin API shows it. */
export const connections = async (gateway) =>
  (await gateway.admin.call('listRunners')).runners.flatMap((runner) => runner.connections);

export const busySlots = async (gateway) =>
  (await connections(gateway)).flatMap(({ backends }) => backends).reduce((sum, { busy }) => sum + busy, 0);

/**
 * A connected runner inside this process. `config` is what runner.toml would hold.
 * Returns startRunner's handle with `name`, `token` and `logs`.
 */
export async function connectRunner(gateway, { providers, config = {}, ollamaUrl }) {
  const { name, token } = await newRunnerToken(gateway, providers);
  const logs = [];
  const log = (line) => logs.push(line);
  const runner = startRunner({ url: gateway.url, token, config: RunnerConfig.parse(config), ollamaUrl, log });
  await runner.ready;
  return Object.assign(runner, { name, token, logs });
}

/** `iop runner` as a process of its own, whether or not it goes on to connect. `exited` gives its exit code. */
export function launchRunner({ url, token, config, args = [], env }) {
  const dir = temporaryDir();
  if (config) writeFileSync(join(dir, 'runner.toml'), typeof config === 'string' ? config : stringify(config));
  const child = spawn(process.execPath, [CLI, 'runner', ...args], {
    cwd: dir,
    env: { ...process.env, IOP_URL: url, IOP_RUNNER_TOKEN: token, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const runner = {
    child,
    token,
    output: '',
    exited: once(child, 'close').then(([code]) => {
      rmSync(dir, { recursive: true, force: true });
      return code;
    }),
    stop(signal = 'SIGKILL') {
      child.kill(signal);
      return runner.exited;
    },
  };
  for (const pipe of [child.stdout, child.stderr]) {
    pipe.setEncoding('utf8').on('data', (text) => {
      runner.output += text;
    });
  }
  return runner;
}

/** A connected `iop runner` process. Takes `providers` and the options of launchRunner. */
export async function spawnRunner(gateway, { providers, ...options }) {
  const { name, token } = await newRunnerToken(gateway, providers);
  const runner = launchRunner({ url: gateway.url, token, ...options });
  await until('the runner to connect', () => {
    if (runner.child.exitCode !== null) throw new Error(`The runner exited:\n${runner.output}`);
    return providers.every((provider) => runner.output.includes(`connected to the provider ${provider} as`));
  }).catch(async (error) => {
    await runner.stop();
    throw error;
  });
  return Object.assign(runner, { name });
}
