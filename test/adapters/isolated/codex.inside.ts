import { afterAll, beforeEach, expect, test } from 'vitest';
import { until } from '../../support/http.ts';
import { CITY, PIXEL } from '../../support/normalized.ts';
import { beginStream, replyJson, replyStream, startProvider } from '../../support/provider.ts';
import { runAdapter } from '../run-adapter.ts';
import { CODEX, codexProvider, events } from './agents.ts';

const api = await startProvider();
afterAll(() => api.stop());

const backend = {
  adapter: 'codex',
  allow_host_access: true,
  command: [process.execPath, CODEX, ...codexProvider(api.url)],
  model: 'local',
  env: { MODEL_KEY: 'made-up' },
};
const run = (task, options) => runAdapter(backend, task, options);
const asked = () => JSON.parse(api.seen.at(-1).text);

const says = (text) => ({ type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] });
const items = [
  { type: 'reasoning', summary: [{ type: 'summary_text', text: 'Hm.' }] },
  says('One moment.'),
  says('Hello'),
];
const usage = {
  input_tokens: 10,
  input_tokens_details: { cached_tokens: 5 },
  output_tokens: 4,
  output_tokens_details: { reasoning_tokens: 2 },
  total_tokens: 14,
};

beforeEach(() => {
  api.reset().reply = replyStream(
    ...events(
      { type: 'response.created', response: { id: 'r' } },
      ...items.map((item, n) => ({ type: 'response.output_item.done', item: { id: `item_${n}`, ...item } })),
      { type: 'response.completed', response: { id: 'r', usage } },
    ),
  );
});

test('gives the reasoning, the last message and the usage, and leaves the prompt as text', async () => {
  const prompt = '--help /status @notes.txt $(echo no)';
  expect(await run(prompt)).toMatchObject({
    reasoning: 'Hm.',
    text: 'Hello',
    usage: { input: 10, cached: 5, output: 4, reasoning: 2 },
    finish: { reason: 'stop' },
  });
  expect(asked().input.at(-1).content).toEqual([{ type: 'input_text', text: prompt }]);
  expect(
    asked()
      .tools.map(({ name, type }) => name ?? type)
      .join(),
  ).not.toMatch(/exec|shell|view_image|web_search|multi_agent/);
});

test('passes on an image, a schema and an effort', async () => {
  const messages = [{ role: 'user', text: 'hi', images: [{ media_type: 'image/png', data: PIXEL }] }];
  await run({ messages, format: CITY, think: 'high' });
  expect(asked()).toMatchObject({ model: 'local', text: { format: { schema: CITY } }, reasoning: { effort: 'high' } });
  expect(
    asked()
      .input.at(-1)
      .content.map(({ type }) => type),
  ).toContain('input_image');
});

test('reports a prompt that is too long', async () => {
  api.reply = replyJson({ error: { code: 'context_length_exceeded', message: 'Too long.' } }, 400);
  expect((await run('hi')).error.code).toBe('context_length_exceeded');
});

test("cancelling ends the model's call", async () => {
  const abort = new AbortController();
  api.reply = (response) => {
    beginStream(response).flushHeaders();
    abort.abort();
  };
  expect((await run('hi', { signal: abort.signal })).error.message).toContain('cancelled');
  await until('the call to end', () => api.seen.at(-1).closed);
});
