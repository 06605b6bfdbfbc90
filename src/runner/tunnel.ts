import http from 'node:http';
import https from 'node:https';
import querystring from 'node:querystring';
import { finished, pipeline } from 'node:stream/promises';
import type { ProviderTunnelRequest, ReplyHead } from '../protocol/runner-frames.ts';
import { HEALTH_PATH, healthUrl } from '../protocol/runner-socket.ts';
import { codeOf, type Log, msSince } from './log.ts';
import type { Stream } from './stream.ts';

/** Under the 5 s after which vLLM and llama.cpp close an idle connection, so that no request races that. */
const IDLE_CONNECTION_MS = 2000;
const AGENT_OPTIONS = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
const AGENTS = { http: new http.Agent(AGENT_OPTIONS), https: new https.Agent(AGENT_OPTIONS) };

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

/** Resolves to the status at the reply's end; rejects if the reply is missing or cut. */
async function forward(stream: Stream, opening: ProviderTunnelRequest, url: URL): Promise<number> {
  // node:http, because fetch would add headers of its own and decompress the reply.
  const [client, agent] = url.protocol === 'https:' ? [https, AGENTS.https] : [http, AGENTS.http];
  const { method } = opening;
  const request = client.request(url, { method, agent, headers: requestHeaders(opening), signal: stream.signal });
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

/** Serves one tunnelled request. Resolves to an error code if the reply is missing or cut. */
export async function serveTunnel(
  stream: Stream,
  opening: ProviderTunnelRequest,
  base: string | undefined,
  log: Log,
): Promise<string | undefined> {
  const asksHealth = opening.method === 'GET' && opening.path === HEALTH_PATH;
  const url = base && (asksHealth ? new URL(healthUrl(base)) : confinedUrl(base, opening.path));
  if (!url) {
    log("refused a request for a path outside the tunnel's URL");
    return 'PATH_NOT_ALLOWED';
  }
  const startMs = performance.now();
  const result = await forward(stream, opening, url).catch(codeOf);
  // The gateway probes every few seconds while a call is silent.
  const isProbe = asksHealth || (opening.method === 'GET' && opening.path === 'models');
  if (!isProbe)
    log(
      `tunnel ${opening.method} ${url.pathname}: ${stream.signal.aborted ? 'cancelled' : result}, ${msSince(startMs)}`,
    );
  return typeof result === 'string' ? result : undefined;
}
