import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEMO_REPLIES, type DemoCall, type DemoEvent, wordsOf } from './demo-replies.ts';

const WORD_INTERVAL_MS = 15;

interface DemoRequest {
  model?: string;
  stream?: boolean;
  stream_options?: { include_usage?: boolean };
  encoding_format?: string;
  messages?: unknown;
  input?: unknown;
  prompt?: unknown;
}

export interface DemoProvider {
  url: string;
  stop(): void;
}

const countWords = (value: unknown): number => wordsOf(JSON.stringify(value ?? '')).length;

function sendJson(response: ServerResponse, body: unknown, status = 200): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

async function sendEvents(response: ServerResponse, events: DemoEvent[]): Promise<void> {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const event of events) {
    if (event === '[DONE]') response.write('data: [DONE]\n\n');
    else response.write(`${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    await sleep(WORD_INTERVAL_MS);
  }
  response.end();
}

/** Vectors made from a hash of each input: repeatable, and without meaning. */
function embeddings({ model, input, encoding_format }: DemoRequest): unknown {
  const data = [input].flat().map((text, index) => {
    const digest = createHash('sha256').update(String(text)).digest();
    const vector = Float32Array.from(digest, (byte) => byte / 128 - 1);
    const embedding = encoding_format === 'base64' ? Buffer.from(vector.buffer).toString('base64') : [...vector];
    return { object: 'embedding', index, embedding };
  });
  const tokens = countWords(input);
  return { object: 'list', model, data, usage: { prompt_tokens: tokens, total_tokens: tokens } };
}

async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const path = request.url?.replace(/^\/v1\/|\?.*/g, '') ?? '';
  if (path === 'models') return sendJson(response, { object: 'list', data: [{ id: 'demo', object: 'model' }] });
  const reply = DEMO_REPLIES.get(path);
  if (!reply && path !== 'embeddings') {
    return sendJson(response, { error: { message: `The demo provider has no /v1/${path}.` } }, 404);
  }
  const body = (await json(request)) as DemoRequest;
  if (!reply) return sendJson(response, embeddings(body));
  const call: DemoCall = {
    id: randomUUID(),
    created: Math.floor(Date.now() / 1000),
    inputTokens: countWords(body.messages ?? body.input ?? body.prompt),
    includeUsage: body.stream_options?.include_usage === true,
  };
  const { whole, events } = reply(call);
  return body.stream ? sendEvents(response, events) : sendJson(response, whole);
}

/** An OpenAI-compatible server with no model behind it, so that `iop dev` has something to show. */
export async function startDemoProvider(): Promise<DemoProvider> {
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) =>
    answer(request, response).catch(() => {
      if (!response.headersSent) sendJson(response, { error: { message: 'The demo provider takes JSON.' } }, 400);
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    stop: () => server.close().closeAllConnections(),
  };
}
