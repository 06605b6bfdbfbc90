import * as z from 'zod';
import { Engine } from '../../protocol/catalog.ts';
import { CliError, reasonOf } from '../errors.ts';

const PROBE_TIMEOUT_MS = 15_000;

const ModelList = z.object({
  data: z.array(z.object({ id: z.string(), owned_by: z.unknown().optional() })).nullable(),
});

export interface Server {
  url: string;
  engine: Engine | undefined;
  models: string[];
  /** It is an Ollama that answers only to the key, as behind a proxy. */
  needsKey: boolean;
}

function get(url: string, key: string | undefined): Promise<Response> {
  const headers = key ? { authorization: `Bearer ${key}` } : undefined;
  return fetch(url, { headers, redirect: 'manual', signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
}

/** Ollama's model list does not name it, so its own API is asked. */
async function isOllama(url: string, key: string | undefined): Promise<boolean> {
  const reply = await get(url.replace(/(\/v1)?$/, '/api/version'), key)
    .then((response) => response.json())
    .catch(() => null);
  return z.strictObject({ version: z.string() }).safeParse(reply).success;
}

function hintFor(status: number): string {
  if (status === 401 || status === 403) return "Put the server's key in a variable, and name that with --api-key-env.";
  if (status === 503) return 'It may still be loading its model; try again shortly.';
  return 'Give the base URL of its OpenAI-compatible API, which usually ends in /v1.';
}

/** Asks a running server what it is and which models it has. */
export async function probe(url: string, key: string | undefined): Promise<Server> {
  const response = await get(`${url}/models`, key).catch((error: unknown) => {
    throw new CliError(`Cannot reach ${url}: ${reasonOf(error)}.`, 'Start the server, or check its address and port.');
  });
  const list = ModelList.safeParse(await response.json().catch(() => null));
  if (!response.ok || !list.success) {
    throw new CliError(`${url}/models gave no model list (HTTP ${response.status}).`, hintFor(response.status));
  }
  const entries = list.data.data ?? [];
  if (entries.length === 0) throw new CliError(`${url} has no models.`, 'Load or pull one there, then run this again.');
  const engine = Engine.safeParse(entries[0]?.owned_by).data ?? ((await isOllama(url, key)) ? 'ollama' : undefined);
  const needsKey = engine === 'ollama' && key !== undefined && !(await isOllama(url, undefined));
  return { url, engine, needsKey, models: [...new Set(entries.map(({ id }) => id))] };
}
