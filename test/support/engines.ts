// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryDir } from './gateway.ts';
import { freePort, until } from './http.ts';

const CACHE = join(import.meta.dirname, '../../.cache');
const LLAMA = join(CACHE, 'llama/bin/llama-server');
const OLLAMA = join(CACHE, 'ollama/bin/ollama');

/** Whether to skip the tests that need this file. In CI nothing is skipped, so a missing one fails them. */
export const isMissing = (path) => !process.env.CI && !existsSync(path);
export const noLlama = isMissing(LLAMA);
export const noOllama = isMissing(OLLAMA);

function tinyModelDir() {
  const dir = temporaryDir();
  execFileSync(process.execPath, [join(import.meta.dirname, 'make-tiny-model.mjs'), dir]);
  return dir;
}

async function serve(command, args, env, healthUrl, dir) {
  const child = spawn(command, args, { env: { ...process.env, ...env }, stdio: 'ignore' });
  const exited = once(child, 'exit');
  await until(`${command} to answer`, async () => (await fetch(healthUrl).catch(() => null))?.ok, 60_000);
  return async (signal = 'SIGTERM') => {
    child.kill(signal);
    await exited;
    rmSync(dir, { recursive: true, force: true });
  };
}

/** A real llama-server with the model `tiny`. */
export async function startLlama({ port, args = [] }: { port?: number; args?: string[] } = {}) {
  const dir = tinyModelDir();
  port ??= await freePort();
  const origin = `http://127.0.0.1:${port}`;
  const flags = `--alias tiny --host 127.0.0.1 --port ${port} --offline -t 1 -c 32768 --jinja --embeddings --pooling mean`;
  const stop = await serve(
    LLAMA,
    ['-m', join(dir, 'tiny.gguf'), ...flags.split(' '), ...args],
    {},
    `${origin}/health`,
    dir,
  );
  return { port, origin, url: `${origin}/v1`, stop };
}

/** A real Ollama with the model `tiny`. `url` is its native API. */
export async function startOllama() {
  const dir = tinyModelDir();
  const host = `127.0.0.1:${await freePort()}`;
  const env = { HOME: dir, OLLAMA_HOST: host, OLLAMA_MODELS: join(dir, 'models'), OLLAMA_NO_CLOUD: '1' };
  const stop = await serve(OLLAMA, ['serve'], env, `http://${host}/api/version`, dir);
  execFileSync(OLLAMA, ['create', 'tiny', '-f', join(dir, 'Modelfile')], {
    env: { ...process.env, ...env },
    stdio: 'ignore',
  });
  return { url: `http://${host}`, stop };
}
