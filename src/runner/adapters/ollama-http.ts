import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import type { Fault } from '../../protocol/runner-frames.ts';
import { failureEvent, RunFailure, unsupported } from './failure.ts';
import { parseJson } from './json-lines.ts';

const LIST_TIMEOUT_MS = 10_000;

/** Takes what people have at hand: OLLAMA_HOST's bare host:port, a trailing slash, or a client's /v1 base URL. */
export const OllamaUrl = z
  .string()
  .trim()
  .overwrite((url) => (url.includes('://') ? url : `http://${url}`).replace(/(\/(v1|api))?\/*$/, ''))
  .refine((url) => /^https?:\/\/[^?#]+$/i.test(url) && URL.canParse(url), 'give a URL like "http://127.0.0.1:11434"');

/** Ollama gives its errors as text alone, so the kind has to be read from the wording. */
export function ollamaFailure(message: string, status = 500): RunFailure {
  if (/exceeds.*context (length|size)|prompt too long/i.test(message)) {
    return new RunFailure('context_length_exceeded', message);
  }
  if (/does not support tools/.test(message)) return unsupported('tools', 'this model cannot call tools');
  if (/does not support thinking|think value/.test(message)) return unsupported('think', 'this model cannot think');
  if (/(does not|doesn't) support (chat|embeddings)/.test(message)) return unsupported('model', message);
  if (/invalid JSON schema/.test(message)) return new RunFailure('invalid_request', message, { param: 'format' });
  const code = status === 400 ? 'invalid_request' : status === 503 || status === 429 ? 'overloaded' : 'run_failed';
  return new RunFailure(code, `Ollama: ${message}`);
}

/** Uses node:http because fetch gives up after five silent minutes, which a long prefill can exceed. */
export async function callOllama(url: string, body: object | undefined, signal: AbortSignal): Promise<IncomingMessage> {
  const { request } = new URL(url).protocol === 'https:' ? https : http;
  const options = { method: body ? 'POST' : 'GET', headers: { 'content-type': 'application/json' }, signal };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, options, resolve)
      .on('error', ({ code }: NodeJS.ErrnoException) =>
        reject(new RunFailure('run_failed', `The runner cannot reach Ollama (${code}).`, { disconnected: true })),
      )
      .end(body && JSON.stringify(body));
  });
  response.setEncoding('utf8');
  if (response.statusCode === 200) return response;
  const problem = parseJson(z.object({ error: z.string() }), await text(response));
  throw ollamaFailure(problem?.error ?? `HTTP ${response.statusCode}`, response.statusCode);
}

export function readOllama<Schema extends z.ZodType>(schema: Schema, json: string): z.output<Schema> {
  const value = parseJson(schema, json);
  if (value === undefined) throw new RunFailure('run_failed', "Ollama's reply is unreadable.", { unparsable: json });
  return value;
}

const Tags = z.object({ models: z.array(z.object({ name: z.string() })) });

/** A failure to list the models. */
export class ListingFailure extends Error {
  readonly fault: Fault;

  constructor(fault: Fault) {
    super(fault.cause);
    this.fault = fault;
  }
}

/** The names that Ollama lists, tags included. */
export async function listOllamaModels(url: string, timeoutMs = LIST_TIMEOUT_MS): Promise<string[]> {
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  try {
    const response = await callOllama(`${OllamaUrl.parse(url)}/api/tags`, undefined, signal);
    return readOllama(Tags, await text(response)).models.map(({ name }) => name);
  } catch (error) {
    if (signal.aborted) throw new ListingFailure({ cause: 'Ollama does not answer its runner.', frozen: true });
    const { message, disconnected } = failureEvent(error, signal);
    throw new ListingFailure({ cause: disconnected ? message : `Ollama does not list its models (${message}).` });
  }
}

const pingsUnderWay = new Map<string, Promise<Fault | undefined>>();

/** Why this Ollama cannot be reached, if it cannot. All its models share one call. */
export function pingOllama(url: string, timeoutMs: number): Promise<Fault | undefined> {
  const ping =
    pingsUnderWay.get(url) ??
    listOllamaModels(url, timeoutMs)
      .then(
        () => undefined,
        (error: ListingFailure) => error.fault,
      )
      .finally(() => pingsUnderWay.delete(url));
  pingsUnderWay.set(url, ping);
  return ping;
}
