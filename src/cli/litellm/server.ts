import type { Engine } from '../../protocol/catalog.ts';
import { type OllamaBackend, SILENT_CUT } from '../catalog/ollama.ts';
import type { Refusal } from './address.ts';
import { type Fields, fieldsIn } from './defaults.ts';
import type { Deployment } from './deployment.ts';
import { isOllamaCloud, type Secrets, secretOf, secretsInHeaders, usualKey, usualKeyVariable } from './keys.ts';
import { readOllama } from './ollama.ts';
import { isMapping } from './section.ts';
import type { Shared } from './shared.ts';
import { streamTimeoutNote, type Timeouts, timeoutsIn } from './timeouts.ts';
import { hasHostedVariables, isHosted } from './vendors.ts';

/** Ollama itself, with no proxy before it that could ask for a key. */
const BARE_OLLAMA = /^http:\/\/[^/]+:11434(\/v1)?$/;

export type Server = { url: string; timeouts: Timeouts } & (
  | ({ type: 'openai'; engine: Engine | undefined; concurrency: number | undefined } & Secrets)
  | { type: 'runner'; backend: OllamaBackend }
);

/** How a deployment is reached, what is added to its requests, and what its owner should know. */
export interface Service {
  server: Server;
  fields: Fields;
  notes: string[];
}

function secretsOf(deployment: Deployment, { environment }: Shared): Secrets {
  const { params, vendor, address, writtenKey, unknownCredential } = deployment;
  const headers = secretsInHeaders(
    params.section('extra_headers' in params.given ? 'extra_headers' : 'headers'),
    environment,
  );
  const unnamed = unknownCredential ? { credential: unknownCredential } : usualKey(vendor, address, environment);
  const key = headers.key ?? (writtenKey === undefined ? unnamed : secretOf(writtenKey, environment));
  // A placeholder, left from an Ollama of one's own, opens nothing at ollama.com.
  return { ...headers, key: key ?? (isOllamaCloud(vendor, address.url) ? unnamed : undefined) };
}

function setsContext(value: unknown, depth = 0): boolean {
  if (!isMapping(value) || depth > 2) return false;
  return 'num_ctx' in value || Object.values(value).some((inner) => setsContext(inner, depth + 1));
}

function notesOn({ group, vendor, address, writtenKey }: Deployment, server: Server, shared: Shared): string[] {
  const { url } = server;
  const withheld = server.type === 'openai' && !server.key && writtenKey === undefined && hasHostedVariables(vendor);
  const variable = withheld && usualKeyVariable(vendor, shared.environment);
  const isOllamaV1 =
    server.type === 'openai' && !isOllamaCloud(vendor, url) && (server.engine === 'ollama' || BARE_OLLAMA.test(url));
  return [
    address.origin === 'assumed' &&
      isHosted(vendor) &&
      `Prompts for ${group} go to ${url}, as nothing names another address.`,
    address.ambientPlace && `Prompts for ${group} go to ${url}, from ${address.ambientPlace}.`,
    variable && `LiteLLM sends ${variable} to ${url}, and IOP does not. If that server needs it, add api_key_secret.`,
    isOllamaV1 && `${group} goes to ${url}. ${SILENT_CUT}. A runner refuses such a prompt instead, but sends no key.`,
    server.type === 'runner' &&
      !server.backend.options?.num_ctx &&
      `${group} sets no num_ctx, so a prompt longer than Ollama's default context is refused. Set it in the runner's file.`,
    streamTimeoutNote(server.timeouts),
  ].filter((note) => typeof note === 'string');
}

export function serviceOf(deployment: Deployment, shared: Shared): Service | Refusal {
  const { params, vendor, model, address } = deployment;
  const secrets = secretsOf(deployment, shared);
  const timeouts = timeoutsIn(params, shared.timeouts);
  const concurrency = Math.ceil(params.number('max_parallel_requests') ?? shared.concurrency ?? 0) || undefined;
  const isOllama = vendor.engine === 'ollama';
  const hasSecret = Boolean(secrets.key ?? secrets.access);
  if (isOllama && (!hasSecret || BARE_OLLAMA.test(address.url))) {
    if (hasSecret) params.omit('api_key', 'Ollama checks no key on its own port, and a runner sends none');
    const { fields, ...settings } = readOllama(params, shared.fields);
    const backend = { url: address.url, model, concurrency, ...settings };
    const server: Server = { type: 'runner', url: address.url, timeouts, backend };
    return { server, fields, notes: notesOn(deployment, server, shared) };
  }
  if (isOllama && setsContext(params.given)) {
    const fix = isOllamaCloud(vendor, address.url)
      ? 'Remove num_ctx'
      : 'Drop the key, and start a runner beside that Ollama';
    return { reason: `a runner sends no key, and Ollama's /v1 ignores num_ctx. ${fix}` };
  }
  const url = isOllama ? `${address.url}/v1` : address.url;
  const server: Server = { type: 'openai', url, timeouts, engine: vendor.engine, concurrency, ...secrets };
  const { standard, extra, think } = fieldsIn(params, vendor.engine !== undefined);
  const fields = {
    standard: { ...shared.fields.standard, ...standard },
    extra: { ...shared.fields.extra, ...extra },
    think,
  };
  return { server, fields, notes: notesOn(deployment, server, shared) };
}
