import http from 'node:http';
import https from 'node:https';
import querystring from 'node:querystring';
import { finished, pipeline } from 'node:stream/promises';
import type { Fault, ProviderTunnelRequest, ReplyHead } from '../protocol/runner-frames.ts';
import { HEALTH_PATH, healthUrl } from '../protocol/runner-socket.ts';
import { codeOf, type Log, msSince } from './log.ts';
import { Reachability } from './reachability.ts';
import type { Stream } from './stream.ts';

/** Under the 5 s after which vLLM and llama.cpp close an idle connection, so that no request races that. */
const IDLE_CONNECTION_MS = 2000;
const AGENT_OPTIONS = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
const AGENTS = { http: new http.Agent(AGENT_OPTIONS), https: new https.Agent(AGENT_OPTIONS) };

const PING_AFTER_FAILURE_MS = 1000;

/** These describe one connection, and Node writes its own. */
const FRAMING_HEADERS = new Set(['host', 'connection', 'content-length', 'transfer-encoding', 'expect', 'upgrade']);

const failure = (code: string): Error => Object.assign(new Error(code), { code });

/** The URL of `path` under `base`, unless a server could read it as somewhere else. */
export function confinedUrl(base: string, path: string): URL | undefined {
  const url = URL.parse(`${base}/${path}`);
  if (!url?.href.startsWith(`${base}/`)) return undefined;
  return /(^|[/\\])\.\.([/\\;]|$)/.test(querystring.unescape(url.pathname)) ? undefined : url;
}

// A header's bytes are UTF-8 to a Worker, and Latin-1 to Node.
function requestHeaders({ headers, body_bytes }: ProviderTunnelRequest): Record<string, string> {
  const kept = headers
    .filter(([name]) => !FRAMING_HEADERS.has(name.toLowerCase()))
    .map(([name, value]) => [name, Buffer.from(value).toString('latin1')]);
  return Object.fromEntries(body_bytes === null ? kept : [...kept, ['content-length', `${body_bytes}`]]);
}

function replyHeaders({ headersDistinct }: http.IncomingMessage): ReplyHead['headers'] {
  return Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    values.map((value): [string, string] => [name, Buffer.from(value, 'latin1').toString()]),
  );
}

function relay(response: http.IncomingMessage, stream: Stream): void {
  response.on('data', (bytes: Buffer) => {
    if (stream.reply.write(bytes)) return;
    response.pause();
    void stream.reply.flushed().then(() => response.resume());
  });
}

/** node:http, because fetch would add headers of its own and decompress the reply. */
function open(url: URL, options: http.RequestOptions): http.ClientRequest {
  const [client, agent] = url.protocol === 'https:' ? [https, AGENTS.https] : [http, AGENTS.http];
  return client.request(url, { ...options, agent });
}

/** Resolves to the status at the reply's end; rejects if the reply is missing or cut. */
async function forward(stream: Stream, opening: ProviderTunnelRequest, url: URL): Promise<number> {
  const { method } = opening;
  const request = open(url, { method, headers: requestHeaders(opening), signal: stream.signal });
  // The request reports its own failures, and a provider may well reply before it has read the whole body.
  pipeline(stream.body(), request).catch(() => {});
  try {
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      request.on('response', resolve).on('error', reject);
      request.on('close', () => reject(failure('NO_REPLY')));
    });
    const { statusCode = 0 } = response;
    if (statusCode < 200 || statusCode > 599) response.destroy(failure('INVALID_STATUS'));
    else {
      stream.sendHead(statusCode, replyHeaders(response));
      relay(response, stream);
    }
    await finished(response);
    return statusCode;
  } finally {
    if (!request.writableFinished) request.destroy();
  }
}

/** Any status will do: the engine's key is the gateway's to send. */
function ping(base: string, timeoutMs: number): Promise<Fault | undefined> {
  const url = new URL(`${base}/models`);
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  return new Promise((resolve) => {
    const answered = (response: http.IncomingMessage): void => {
      response.destroy();
      resolve(undefined);
    };
    open(url, { signal })
      .on('response', answered)
      .on('error', (error) =>
        resolve(
          signal.aborted
            ? { cause: 'The engine does not answer its runner.', frozen: true }
            : { cause: `The runner cannot reach the engine (${codeOf(error)}).` },
        ),
      )
      .end();
  });
}

/** The way to one provider's engine. Its `fault` lets the pool prefer another runner, whose engine may be another. */
export class Tunnel {
  readonly #base: string;
  readonly #log: Log;
  readonly #onChange: () => void;
  readonly #reachability: Reachability;

  constructor(base: string, log: Log, onChange: () => void) {
    this.#base = base;
    this.#log = log;
    this.#onChange = onChange;
    this.#reachability = new Reachability((timeoutMs) => ping(base, timeoutMs));
  }

  get fault(): Fault | undefined {
    return this.#reachability.fault;
  }

  async check(timeoutMs?: number): Promise<void> {
    if (await this.#reachability.check(timeoutMs)) this.#onChange();
  }

  /** Serves one request. Resolves to an error code if the reply is missing or cut. */
  async serve(stream: Stream, opening: ProviderTunnelRequest): Promise<string | undefined> {
    const { method, path } = opening;
    const asksHealth = method === 'GET' && path === HEALTH_PATH;
    const url = asksHealth ? new URL(healthUrl(this.#base)) : confinedUrl(this.#base, path);
    if (!url) {
      this.#log("refused a request for a path outside the tunnel's URL");
      return 'PATH_NOT_ALLOWED';
    }
    const startMs = performance.now();
    const result = await forward(stream, opening, url).catch(codeOf);
    const outcome = stream.signal.aborted ? 'cancelled' : result;
    // The gateway probes every few seconds while a call is silent.
    const isProbe = asksHealth || (method === 'GET' && path === 'models');
    if (!isProbe) this.#log(`tunnel ${method} ${url.pathname}: ${outcome}, ${msSince(startMs)}`);
    if (typeof result === 'number') return undefined;
    // Before the stream's end, so that the pool knows where not to send the second try.
    if (outcome !== 'cancelled' && !this.fault) await this.check(PING_AFTER_FAILURE_MS);
    return result;
  }
}
