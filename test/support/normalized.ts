import { createParser } from 'eventsource-parser';
import { afterAll, beforeAll, beforeEach } from 'vitest';
import { startGateway } from './gateway.ts';
import { startProvider } from './provider.ts';
import { connectRunner } from './runner.ts';

export const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

export const CITY = { type: 'object', properties: { city: { type: 'string' } }, required: ['city'] };

export const HI = [{ role: 'user', content: 'hi' }];

/** The least request to each API that generates, less its model. */
export const ASK = {
  'chat/completions': { messages: HI },
  responses: { input: 'hi' },
  messages: { messages: HI, max_tokens: 100 },
};

/** A stream's frames: the JSON of each, or the string "[DONE]". */
export function framesOf(text) {
  const frames = [];
  createParser({ onEvent: ({ data }) => frames.push(data === '[DONE]' ? data : JSON.parse(data)) }).feed(text);
  return frames;
}

/** One line of Ollama's chat stream. */
export const said = (message) =>
  `${JSON.stringify({ message: { role: 'assistant', content: '', ...message }, done: false })}\n`;

export const calls = (name, values) => said({ tool_calls: [{ function: { name, arguments: values } }] });

export const done = (done_reason = 'stop') =>
  `${JSON.stringify({ done: true, done_reason, prompt_eval_count: 7, eval_count: 3 })}\n`;

export const replyLines =
  (...lines) =>
  (response) =>
    response.end(lines.join(''));

/** A gateway and a runner, with a model for each backend. `models` adds to, or overrides, the catalog's models. */
export async function startNormalized(backends, { models = {}, provider = {} } = {}) {
  const own = Object.keys(backends).map((name) => [name, { targets: [{ provider: 'office' }] }]);
  const providers = { office: { type: 'runner', ...provider }, nobody: { type: 'runner' } };
  const gateway = await startGateway({ catalog: { providers, models: { ...Object.fromEntries(own), ...models } } });
  const runner = await connectRunner(gateway, { providers: ['office'], config: { backends } });
  return {
    ...gateway,
    runner,
    async stop() {
      await runner.stop();
      await gateway.stop();
    },
  };
}

/** For a whole test file: a gateway whose model `m` is a scripted Ollama that says "hello". */
export function useScriptedOllama(options, backend = {}) {
  const rig = {
    ask: (path, fields = {}, sendOptions = {}) =>
      rig.gateway.post(path, { model: 'm', ...ASK[path], ...fields }, sendOptions),
    /** What Ollama was last asked. */
    sent: () => JSON.parse(rig.ollama.seen.at(-1).text),
  };
  beforeAll(async () => {
    rig.ollama = await startProvider();
    rig.gateway = await startNormalized({ m: { adapter: 'ollama', url: rig.ollama.origin, ...backend } }, options);
  });
  beforeEach(() => {
    rig.ollama.reset().reply = replyLines(said({ content: 'hello' }), done());
  });
  afterAll(async () => {
    await rig.gateway?.stop();
    await rig.ollama.stop();
  });
  return rig;
}
