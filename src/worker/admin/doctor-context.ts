// Ollama's OpenAI-compatible API drops what does not fit its context and answers 200, and no request can forbid that.
import * as z from 'zod';
import type { DoctorCheck } from '../../protocol/admin/providers.ts';
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import { MIB, readStart } from '../bytes.ts';
import type { Env } from '../env.ts';
import { callProvider, credentialHeaders } from '../providers/transport.ts';

const TIMEOUT_MS = 5000;
const LOADED_PATH = 'api/ps';

const Loaded = z.object({ models: z.array(z.object({ context_length: z.int().positive().optional() })) });

/** The contexts of the models in memory; undefined unless Ollama's own API answers beside /v1. */
async function loadedContexts(env: Env, name: string, provider: OpenAiProvider): Promise<number[] | undefined> {
  if (!provider.url) return undefined;
  const root = { ...provider, url: provider.url.replace(/\/v1$/, '') };
  const headers = credentialHeaders(env, name, provider, LOADED_PATH);
  const request = { method: 'GET', path: LOADED_PATH, headers, body: null, signal: AbortSignal.timeout(TIMEOUT_MS) };
  try {
    const { models } = Loaded.parse(JSON.parse(await readStart(await callProvider(env, name, root, request), MIB)));
    return models.flatMap(({ context_length }) => context_length ?? []);
  } catch {
    return undefined;
  }
}

/** Warns of an Ollama, whether or not the catalog calls it one. `offered` is its model list. */
export async function checkContext(
  env: Env,
  name: string,
  provider: OpenAiProvider,
  offered: string[],
): Promise<Omit<DoctorCheck, 'provider'>[]> {
  const isNamed = provider.engine === 'ollama';
  // Each of Ollama's models has a tag, so other servers are spared the call.
  if (!isNamed && (provider.engine || !offered.length || !offered.every((id) => id.includes(':')))) return [];
  const contexts = await loadedContexts(env, name, provider);
  if (!isNamed && !contexts) return [];
  const size = contexts?.length ? `now ${Math.min(...contexts).toLocaleString('en-US')}` : 'as few as 4,096';
  const detail = `Ollama's /v1 silently cuts a prompt that is longer than its context (${size} tokens), and answers 200.`;
  const fix =
    'Make it type = "runner", which refuses such a prompt and takes options.num_ctx in runner.toml; `iop init` ' +
    'writes both files. To stay on /v1, start Ollama with an OLLAMA_CONTEXT_LENGTH that no prompt exceeds.';
  return [{ check: 'context', result: 'warn', detail, fix }];
}
