import { expect, test } from 'vitest';
import { codeOf, reported, UNKNOWN } from '../support/ledger.ts';
import { completion, replyJson } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const local = { provider: 'local', model: 'served' };
const cloud = { provider: 'cloud', model: 'served', priority: 1, price: { input: 5, output: 15 } };
const t = useGateway({
  providers: 2,
  catalog: (a, b) => ({
    providers: { local: { type: 'openai', url: a.url }, cloud: { type: 'openai', url: b.url } },
    models: {
      cheap: { targets: [local, cloud], price: { input: 0.1, output: 0.1 } },
      free: { targets: [local, cloud], price: { input: 0 } },
      cached: { targets: [local], price: { input: 1, cached_input: 0.1, cache_write: 1.25, output: 2 } },
      tokens: { targets: [local], price: { input: 1, output: 2 } },
      calls: { targets: [local], price: { request: 0.04 } },
      both: { targets: [local], price: { input: 1, output: 2, request: 0.01 } },
    },
  }),
});

const costOf = async (reply) => (await t.gateway.recordOf(await reply)).cost_usd;
const busy = replyJson({ error: 'busy' }, 429);

function transcribe(model, key = t.gateway.key) {
  const body = new FormData();
  body.set('model', model);
  body.set('file', new Blob(['RIFF']), 'a.wav');
  return fetch(`${t.gateway.url}/v1/audio/transcriptions`, {
    method: 'POST',
    body,
    headers: { authorization: `Bearer ${key}` },
  });
}

test.each(['cheap', 'free'])('the model %s is charged at the price of whoever served it', async (model) => {
  t.provider.reply = busy;
  expect(await costOf(t.gateway.chat(model))).toEqual(reported(0.00008));
});

test.each([
  [
    'chat/completions',
    { prompt_tokens: 100_000, completion_tokens: 0, prompt_tokens_details: { cached_tokens: 99_000 } },
  ],
  ['chat/completions', { prompt_tokens: 100_000, completion_tokens: 0, prompt_cache_hit_tokens: 99_000 }],
  ['responses', { input_tokens: 100_000, output_tokens: 0, input_tokens_details: { cached_tokens: 99_000 } }],
  ['messages', { input_tokens: 1000, output_tokens: 0, cache_read_input_tokens: 99_000 }],
])('cached input has its own price, on %s with %j', async (path, usage) => {
  t.provider.reply = replyJson({ choices: [], content: [], status: 'completed', usage });
  expect(await costOf(t.gateway.post(path, { model: 'cached' }))).toEqual(reported(0.0109));
  expect(await costOf(t.gateway.post(path, { model: 'tokens' }))).toEqual(reported(0.1));
});

test.each([
  ['messages', { input_tokens: 1000, output_tokens: 500, cache_creation_input_tokens: 8000 }],
  ['responses', { input_tokens: 9000, output_tokens: 500, input_tokens_details: { cache_write_tokens: 8000 } }],
])('writes to a cache are recorded and priced, on %s', async (path, usage) => {
  t.provider.reply = replyJson({ content: [], status: 'completed', usage });
  expect(await t.gateway.recordOf(await t.gateway.post(path, { model: 'cached' }))).toMatchObject({
    usage: { input_tokens: reported(9000), cache_write_tokens: reported(8000) },
    cost_usd: reported(0.012),
  });
});

test('a cache count above the input is not paid back', async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 0, prompt_tokens_details: { cached_tokens: 1e9 } };
  t.provider.reply = replyJson(completion('', { usage }));
  expect(await costOf(t.gateway.chat('cached'))).toEqual(reported(0.000001));
});

test('a price for each call is charged for what a provider took on, and for nothing else', async () => {
  expect(await costOf(t.gateway.chat('both'))).toEqual(reported(0.010013));
  t.provider.reply = replyJson({ text: 'hello', data: [] });
  expect(await costOf(transcribe('calls'))).toEqual(reported(0.04));
  expect(await costOf(t.gateway.post('images/generations', { model: 'calls', prompt: 'a cat' }))).toEqual(
    reported(0.04),
  );
  expect(await costOf(t.gateway.post('messages/count_tokens', { model: 'calls' }))).toEqual(UNKNOWN);
  t.provider.reply = replyJson({ error: 'no' }, 400);
  expect(await costOf(transcribe('calls'))).toEqual(UNKNOWN);
});

test('a USD budget refuses a call that cannot be priced, and runs out on those that can', async () => {
  const key = await t.gateway.newKey('audio', { budget_usd: 0.08 });
  t.provider.reply = replyJson({ text: 'hello' });
  const unpriced = await t.gateway.post('images/generations', { model: 'tokens', prompt: 'a cat' }, { key });
  expect([codeOf(unpriced), unpriced.text]).toEqual([
    '429 insufficient_quota',
    expect.stringContaining('price.request'),
  ]);
  expect((await transcribe('tokens', key)).status).toBe(429);
  expect(t.provider.seen).toEqual([]);
  const statuses = [];
  for (let i = 0; i < 3; i++) statuses.push((await transcribe('calls', key)).status);
  expect(statuses).toEqual([200, 200, 429]);
});

test('a key that has spent its USD is served what is free, and never spills to what is not', async () => {
  const key = await t.gateway.newKey('spent', { budget_usd: 0.01 });
  await t.gateway.chat('both', {}, { key });
  expect(codeOf(await t.gateway.chat('cheap', {}, { key }))).toBe('429 insufficient_quota');
  expect(codeOf(await t.gateway.chat('free', {}, { key }))).toBe('200');
  expect(codeOf(await t.gateway.post('messages/count_tokens', { model: 'cheap' }, { key }))).toBe('200');
  const [, paid] = t.providers;
  paid.reset();
  t.provider.reply = busy;
  expect((await t.gateway.chat('free', {}, { key })).text).toContain('busy');
  expect(paid.seen).toEqual([]);
});

test('a price that says nothing is refused, and not taken for free', async () => {
  const catalog = { providers: { local: { type: 'openai', url: t.provider.url } }, models: {} };
  catalog.models.m = { targets: [local], price: { output: 1 } };
  await expect(t.gateway.apply(catalog)).rejects.toThrow(/models\.m\.price.*0 means free/);
});
