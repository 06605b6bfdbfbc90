import { expect, test } from 'vitest';
import { useGateway } from '../support/suite.ts';

const on = (provider) => ({ targets: [{ provider }] });
const t = useGateway({
  catalog: ({ url }) => ({
    providers: {
      vllm: { type: 'openai', url, engine: 'vllm' },
      ollama: { type: 'openai', url, engine: 'ollama' },
      unknown: { type: 'openai', url },
    },
    models: {
      tuned: {
        ...on('vllm'),
        defaults: {
          chat: { temperature: 0.6, max_tokens: 9, stream_options: { include_usage: true }, extra: { a: 1, b: 2 } },
          responses: { top_p: 0.9 },
        },
      },
      quiet: { ...on('vllm'), think: false },
      'quiet-ollama': { ...on('ollama'), think: false },
      effort: { ...on('vllm'), defaults: { chat: { reasoning_effort: 'high', chat_template_kwargs: { lang: 'ko' } } } },
      plain: on('unknown'),
    },
  }),
});

const thinking = (value) => ({ chat_template_kwargs: { enable_thinking: value, thinking: value } });
const tuned = { temperature: 0.6, max_tokens: 9, extra: { a: 1, b: 2 } };
const lang = { chat_template_kwargs: { lang: 'ko' } };

test.each([
  ['absent defaults are added', 'tuned', {}, tuned],
  ['null counts as set', 'tuned', { temperature: null, extra: null }, { max_tokens: 9 }],
  ['a synonym counts as set', 'tuned', { max_completion_tokens: 5 }, { temperature: 0.6, extra: tuned.extra }],
  ['nested defaults fill absent keys', 'tuned', { extra: { b: 7 } }, { ...tuned, extra: { a: 1, b: 7 } }],
  [
    'stream_options goes on streams only',
    'tuned',
    { stream: true },
    { ...tuned, stream_options: { include_usage: true } },
  ],
  ["the catalog's think adds the engine's control", 'quiet', {}, thinking(false)],
  ["Ollama's control is its own", 'quiet-ollama', {}, { reasoning_effort: 'none' }],
  ["the caller's think beats the catalog's", 'quiet', { think: true }, thinking(true)],
  ['a native field beats the catalog', 'quiet', { chat_template_kwargs: { enable_thinking: true } }, {}],
  ['any native field does', 'quiet', { reasoning_effort: 'high' }, {}],
  ["a native field beats the caller's think", 'quiet', { think: false, thinking_token_budget: 99 }, {}],
  ['a native field beats thinking defaults', 'effort', { reasoning: { effort: 'none' } }, lang],
  [
    "the caller's think beats them too",
    'effort',
    { think: false },
    { chat_template_kwargs: { ...thinking(false).chat_template_kwargs, lang: 'ko' } },
  ],
  ['with no engine, think just stays in the body', 'plain', { think: false }, {}],
])('%s', async (_, model, sent, added) => {
  await t.gateway.post('chat/completions', { model, ...sent });
  expect(JSON.parse(t.provider.seen[0].text)).toEqual({ model, ...sent, ...added });
});

test("defaults are per API, and Messages' thinking is native", async () => {
  await t.gateway.post('responses', { model: 'tuned' });
  await t.gateway.post('embeddings', { model: 'quiet' });
  await t.gateway.post('messages', { model: 'quiet', thinking: { type: 'adaptive' } });
  expect(t.provider.seen.map(({ text }) => JSON.parse(text))).toEqual([
    { model: 'tuned', top_p: 0.9 },
    { model: 'quiet' },
    { model: 'quiet', thinking: { type: 'adaptive' } },
  ]);
});

test("the caller's bytes stay as they were, and the record says what was added", async () => {
  const reply = await t.gateway.post(
    'chat/completions',
    '{"model": "tuned", "temperature": 1.0, "extra": { "a":1e0 } }',
  );
  expect(t.provider.seen[0].text).toBe(
    '{"model": "tuned", "temperature": 1.0, "extra": { "a":1e0 ,"b":2} ,"max_tokens":9}',
  );
  expect((await t.gateway.recordOf(reply)).inserted).toEqual(['max_tokens', 'extra.b']);
});
