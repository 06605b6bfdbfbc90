// @ts-nocheck: untyped like all test code, though the typed benchmark imports it.
import { TEST_PROMPT } from '../../src/protocol/failure-streak.ts';
import { listen, sleep } from './http.ts';

export const USAGE = { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 };
export const DONE = 'data: [DONE]\n\n';

export const completion = (content = 'hello', extra = {}) => ({
  id: 'chatcmpl-1',
  object: 'chat.completion',
  created: 1,
  model: 'served',
  choices: [{ index: 0, message: { role: 'assistant', content }, finish_reason: 'stop' }],
  usage: USAGE,
  ...extra,
});

export const data = (value) => `data: ${JSON.stringify(value)}\n\n`;

export const chunk = (delta, finish_reason = null, extra = {}) =>
  data({
    id: 'chatcmpl-1',
    object: 'chat.completion.chunk',
    created: 1,
    model: 'served',
    choices: [{ index: 0, delta, finish_reason }],
    ...extra,
  });

export const replyJson =
  (body, status = 200, headers = {}) =>
  (response) => {
    const text = typeof body === 'string' ? body : JSON.stringify(body);
    const length = Buffer.byteLength(text);
    response.writeHead(status, { 'content-type': 'application/json', 'content-length': length, ...headers }).end(text);
  };

export const beginStream = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });

export const replyStream =
  (...parts) =>
  async (response) => {
    beginStream(response);
    for (const part of parts) {
      response.write(part);
      await sleep(1);
    }
    response.end();
  };

/** Streams a token every 10 ms until the connection closes, for at most 20 s. */
export async function replyEndlessly(response, request) {
  beginStream(response);
  for (let i = 0; i < 2000 && !request.closed; i++, await sleep(10)) response.write(chunk({ content: ' tick' }));
  response.end();
}

/**
 * A scripted OpenAI-compatible provider. It lists `models`, keeps every other request in `seen`, and answers it with
 * `reply(response, request)`. The gateway's own test calls go to `tests` instead. While `frozen`, it answers nothing.
 */
export async function startProvider(port = 0) {
  const provider = {
    reset: () =>
      Object.assign(provider, {
        seen: [],
        tests: [],
        frozen: false,
        probes: 0,
        reply: replyJson(completion()),
        models: [{ id: 'served', object: 'model' }],
      }),
  };
  const listener = await listen(async (incoming, response) => {
    if (provider.frozen) return;
    if (incoming.url === '/v1/models') provider.probes++;
    if (incoming.url === '/v1/models') return replyJson({ object: 'list', data: provider.models })(response);
    if (incoming.url === '/health') return replyJson({}, 404)(response);
    const bytes = Buffer.concat(await incoming.toArray().catch(() => []));
    const { method, url, headers } = incoming;
    const request = { method, url, headers, bytes, text: bytes.toString(), closed: false };
    response.on('close', () => {
      request.closed = true;
    });
    (request.text.includes(TEST_PROMPT) ? provider.tests : provider.seen).push(request);
    await provider.reply(response, request);
  }, port);
  return Object.assign(provider.reset(), listener, { url: `${listener.origin}/v1` });
}

/** A catalog whose model `m` is served by `provider`, as `served`. */
export const catalogFor = (provider, model = {}, settings = {}) => ({
  providers: { p: { type: 'openai', url: provider.url, ...settings } },
  models: { m: { targets: [{ provider: 'p', model: 'served' }], ...model } },
});
