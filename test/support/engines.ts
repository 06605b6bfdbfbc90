// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { execFile, execFileSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { temporaryDir } from './gateway.ts';
import { freePort, until } from './http.ts';
import { startGroup } from './process-group.ts';

const CACHE = join(import.meta.dirname, '../../.cache');
const LLAMA = join(CACHE, 'llama/bin/llama-server');
const OLLAMA = join(CACHE, 'ollama/bin/ollama');
const VLLM = join(CACHE, 'vllm');

/** vLLM takes 20 s on two idle cores. A hook that starts it needs a longer timeout than this. */
export const START_TIMEOUT_MS = 150_000;

/** Whether to skip the tests that need this file. In CI nothing is skipped, so a missing one fails them. */
export const isMissing = (path) => !process.env.CI && !existsSync(path);
export const noLlama = isMissing(LLAMA);
export const noOllama = isMissing(OLLAMA);
// conda writes a package's record last, so an install that was interrupted has none.
export const noVllm = isMissing(join(VLLM, 'conda-meta')) || (!process.env.CI && !hasVllmRecord());

function hasVllmRecord() {
  return readdirSync(join(VLLM, 'conda-meta')).some((name) => /^vllm-\d.*\.json$/.test(name));
}

function tinyModelDir() {
  const dir = temporaryDir();
  execFileSync(process.execPath, [join(import.meta.dirname, 'make-tiny-model.mjs'), dir]);
  return dir;
}

async function serve(command, args, env, healthUrl, dir) {
  const group = await startGroup(command, args, { env: { ...process.env, ...env }, dir });
  const answers = async () => {
    if (group.hasExited()) throw new Error(`${command} exited:\n${group.output()}`);
    return (await fetch(healthUrl, { signal: AbortSignal.timeout(5000) }).catch(() => null))?.ok;
  };
  await until(`${command} to answer`, answers, START_TIMEOUT_MS).catch(async (error) => {
    await group.stop('SIGKILL');
    throw error;
  });
  return group;
}

/** `signal(name)` reaches the engine's whole process group. `stop(name?)` also ends one that is stopped or dead. */
const controlsOf = ({ pid, signal, stop }) => ({ pid, signal, stop });

/** A real llama-server with the model `tiny`. */
export async function startLlama({ port, args = [] }: { port?: number; args?: string[] } = {}) {
  const dir = tinyModelDir();
  port ??= await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const flags = `--alias tiny --host 127.0.0.1 --port ${port} --offline -t 1 -c 32768 --jinja --embeddings --pooling mean`;
  const group = await serve(
    LLAMA,
    ['-m', join(dir, 'tiny.gguf'), ...flags.split(' '), ...args],
    {},
    `${origin}/health`,
    dir,
  );
  return { port, origin, url: `${origin}/v1`, ...controlsOf(group) };
}

/** A real Ollama with the model `tiny`. `url` is its native API. */
export async function startOllama({ port }: { port?: number } = {}) {
  const dir = tinyModelDir();
  port ??= await freePort();
  const host = `127.0.0.1:${port}`;
  const origin = `http://${host}`;
  const env = { HOME: dir, OLLAMA_HOST: host, OLLAMA_MODELS: join(dir, 'models'), OLLAMA_NO_CLOUD: '1' };
  const group = await serve(OLLAMA, ['serve'], env, `${origin}/api/version`, dir);
  await promisify(execFile)(OLLAMA, ['create', 'tiny', '-f', join(dir, 'Modelfile')], {
    env: { ...process.env, ...env },
  });
  return { port, origin, url: origin, ...controlsOf(group) };
}

/** A real vLLM with the model `tiny`, whose replies are listed in vllm/README.md. */
export async function startVllm({ port, env, args = [] }: { port?: number; env?: object; args?: string[] } = {}) {
  const dir = temporaryDir();
  port ??= await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const script = join(import.meta.dirname, 'vllm/serve');
  const group = await serve(script, [VLLM, dir, '--port', String(port), ...args], env, `${origin}/health`, dir);

  /** Signals the process that generates, and leaves the HTTP server as it is. */
  function signalEngineCore(name) {
    const core = group.members().find(({ command }) => command.startsWith('VLLM::EngineCore'));
    if (!core) throw new Error('This vLLM has no engine core running.');
    process.kill(core.pid, name);
  }
  return { port, origin, url: `${origin}/v1`, ...controlsOf(group), signalEngineCore };
}
