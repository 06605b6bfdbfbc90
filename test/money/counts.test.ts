import { expect, test } from 'vitest';
import { sleep, until } from '../support/http.ts';
import { reported, UNKNOWN } from '../support/ledger.ts';
import { replyLines, said, useScriptedOllama } from '../support/normalized.ts';
import { beginStream, catalogFor, chunk, completion, DONE, data, replyJson, replyStream } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  catalog(provider) {
    const catalog = { ...catalogFor(provider, { price: { input: 1, output: 1, request: 1 } }), preview: 'text' };
    catalog.models.pool = { targets: [...catalog.models.m.targets, { provider: 'p', model: 'other' }] };
    return catalog;
  },
});
const runs = useScriptedOllama();

const estimated = (value) => ({ value, source: 'estimated' });
const usageOf = (input, output) => ({ prompt_tokens: input, completion_tokens: output });
const piece = (index, text, usage, finish_reason = null) => data({ choices: [{ index, text, finish_reason }], usage });
const latest = () =>
  until('the record', async () => {
    const [record] = (await t.gateway.admin.call('listRequests')).records;
    return record.outcome !== 'running' && record;
  });

async function recordFor(reply, fields, path = 'completions') {
  t.provider.reply = reply;
  return t.gateway.recordOf(await t.gateway.post(path, { model: 'm', prompt: 'hi', ...fields }));
}

test('running totals are kept for each choice, and only the first choice is previewed', async () => {
  const parts = [1, 2, 3].flatMap((step) => ['a', 'b', 'c'].map((word, index) => piece(index, word, usageOf(5, step))));
  const ends = [0, 1, 2].map((index) => piece(index, '', usageOf(5, 3), 'stop'));
  const ask = { stream: true, n: 3 };
  expect(await recordFor(replyStream(...parts, ...ends, DONE), ask)).toMatchObject({
    usage: { input_tokens: reported(5), output_tokens: reported(9) },
    preview: { response: 'aaa' },
  });
  const total = data({ choices: [], usage: usageOf(6, 11) });
  expect((await recordFor(replyStream(...parts, ...ends, total, DONE), ask)).usage.total_tokens).toEqual(reported(17));
  expect(await recordFor(replyStream(...parts, ends[1]), ask)).toMatchObject({
    outcome: 'truncated',
    usage: { input_tokens: reported(5), output_tokens: estimated(9) },
  });
});

test("a total on the last choice's chunk is the whole call's", async () => {
  const parts = [piece(0, 'a', null, 'stop'), piece(1, 'b', usageOf(5, 8), 'stop'), DONE];
  expect((await recordFor(replyStream(...parts), { stream: true, n: 2 })).usage.total_tokens).toEqual(reported(13));
});

test("llama.cpp's count of one choice is no total, even in a reply too large to parse", async () => {
  const choices = [0, 1, 2].map((index) => ({ index, text: 'x'.repeat(2_000_000), finish_reason: 'length' }));
  const reply = replyJson({ choices, usage: usageOf(4, 10), timings: { predicted_n: 10 } });
  expect((await recordFor(reply, { prompt: ['a', 'b', 'c'] })).usage).toMatchObject({
    input_tokens: estimated(12),
    output_tokens: estimated(30),
  });
});

test('a 100-prompt stream past 32 MiB has all of its usage', async () => {
  const round = Array.from({ length: 100 }, (_, index) => piece(index, 'x'.repeat(1000))).join('');
  const ends = Array.from({ length: 100 }, (_, index) => piece(index, '', null, 'length')).join('');
  const reply = replyStream(round.repeat(340), ends, data({ choices: [], usage: usageOf(200, 34_000) }), DONE);
  expect(await recordFor(reply, { stream: true, prompt: Array(100).fill('hi') })).toMatchObject({
    outcome: 'ok',
    usage: { total_tokens: reported(34_200) },
  });
});

test.each([
  ['chat/completions', [chunk({ role: 'assistant' }), data({ error: { message: 'too long', code: 400 } }), DONE]],
  ['responses', [data({ type: 'response.failed', response: { status: 'failed', error: { message: 'too long' } } })]],
  [
    'messages',
    [data({ type: 'message_start', message: { usage: { input_tokens: 9 } } }), data({ type: 'error', error: {} })],
  ],
])('a refusal inside a 200 stream of %s has no counts and no cost', async (path, parts) => {
  expect(await recordFor(replyStream(...parts), { stream: true }, path)).toMatchObject({
    outcome: 'provider_error',
    usage: { input_tokens: UNKNOWN, total_tokens: UNKNOWN },
    cost_usd: UNKNOWN,
  });
});

test.each([
  ['an empty stream', replyStream(), 'truncated'],
  ['a reset', (response) => beginStream(response).write(': hi\n\n', () => response.destroy()), 'truncated'],
  ['a finish of abort', replyStream(piece(0, '', null, 'abort'), DONE), 'truncated'],
  ['a finish of error', replyStream(piece(0, '', null, 'error'), DONE), 'provider_error'],
  ['an error field', replyStream('error: {"code":400,"message":"too long"}\n\n', DONE), 'provider_error'],
  ['a sign-in page', replyJson('<html>', 200, { 'content-type': 'text/html' }), 'provider_error'],
])('%s with no output costs nothing', async (_, reply, outcome) => {
  expect(await recordFor(reply, { stream: true })).toMatchObject({ outcome, cost_usd: UNKNOWN });
});

test.each([
  [usageOf(10, 0), { input_tokens: reported(10), output_tokens: { source: 'estimated' } }],
  [usageOf(0, 2), { input_tokens: { source: 'estimated' }, output_tokens: reported(2) }],
  [{ ...usageOf(10, 2), total_tokens: 912, reasoning_tokens: 900 }, { output_tokens: reported(902) }],
])('the usage %j is not taken at its word', async (usage, expected) => {
  expect((await recordFor(replyJson(completion('hello', { usage })))).usage).toMatchObject(expected);
});

test("vLLM's cached count for one prompt of a list is not the call's", async () => {
  const usage = { ...usageOf(3000, 3), prompt_tokens_details: { cached_tokens: 960 } };
  const record = await recordFor(replyJson({ choices: [{}, {}, {}], usage }), { prompt: ['a', 'b', 'c'] });
  expect(record.usage).toMatchObject({ input_tokens: reported(3000), cached_tokens: UNKNOWN });
});

test('an error after some output is charged for that', async () => {
  const reply = replyStream(piece(0, 'some words'), data({ error: { message: 'lost' } }));
  expect((await recordFor(reply, { stream: true })).cost_usd.value).toBeGreaterThan(1);
});

test('a caller who leaves an unstreamed call pays for its input, and has no total', async () => {
  t.provider.reply = () => {};
  const leave = new AbortController();
  const pending = t.gateway.chat('m', {}, { signal: leave.signal });
  await until('the call', () => t.provider.seen.length);
  leave.abort();
  await pending;
  expect(await latest()).toMatchObject({
    outcome: 'cancelled',
    usage: { input_tokens: { source: 'estimated' }, output_tokens: UNKNOWN, total_tokens: UNKNOWN },
    cost_usd: { source: 'estimated' },
  });
});

test.each(['m', 'pool'])('usage that arrives after the caller of %s has left is read', async (model) => {
  const body = JSON.stringify(completion('x'.repeat(2_000_000), { usage: usageOf(7, 16_000) }));
  const left = Promise.withResolvers();
  t.provider.reply = async (response) => {
    await sleep(300);
    response.writeHead(200, { 'content-type': 'application/json' }).write(body.slice(0, 100_000));
    await left.promise.then(() => sleep(50));
    response.end(body.slice(100_000));
  };
  await t.gateway.chat(model, {}, { onData: (_, hangUp) => hangUp() });
  left.resolve();
  expect(await latest()).toMatchObject({ outcome: 'cancelled', usage: { output_tokens: reported(16_000) } });
});

test('a provider that sends its headers and goes on generating is stopped when the caller leaves', async () => {
  t.provider.reply = (response) => response.writeHead(200, { 'content-type': 'application/json' }).write(' ');
  await t.gateway.chat('m', {}, { onData: (_, hangUp) => hangUp() });
  await until('the call to be closed', () => t.provider.seen[0].closed, 5000);
  expect((await latest()).usage.total_tokens).toEqual(UNKNOWN);
});

test("Ollama's guess at the start of a Messages stream is an estimate", async () => {
  const start = data({ type: 'message_start', message: { usage: { input_tokens: 13, output_tokens: 0 } } });
  const reply = (response) => beginStream(response).end(start);
  expect((await recordFor(reply, { stream: true }, 'messages')).usage.input_tokens).toEqual(estimated(13));
});

const ORDERS = Array.from({ length: 20 }, (_, line) => `ORDER-2027-${1000 + line}\n`).join('');
const PROSE = 'the quick brown fox jumps over lazy dogs '.repeat(10_000);
test.each([
  ['lines of order numbers', ORDERS + PROSE],
  ['a hash', `${'aB3/'.repeat(100)} ${PROSE}`],
  ['a pasted data URL', `data:text/plain;base64,QUJD ${PROSE}`],
  ['order numbers, as a document', [{ type: 'document', source: { type: 'text', data: ORDERS + PROSE } }]],
])('a long prompt that opens with %s is estimated in full', async (_, content) => {
  const record = await recordFor(replyJson({ choices: [] }), { messages: [{ role: 'user', content }] });
  expect(record.usage.input_tokens.value).toSatisfy((tokens) => tokens > 70_000 && tokens < 110_000);
});

test.each([
  ["SGLang's default", 'completions', { ...usageOf(7, 3), reasoning_tokens: 0 }],
  [
    'a required field',
    'responses',
    { input_tokens: 7, output_tokens: 3, output_tokens_details: { reasoning_tokens: 0 } },
  ],
])('a zero for reasoning that is only %s is unknown', async (_, path, usage) => {
  const record = await recordFor(replyJson({ status: 'completed', usage }), {}, path);
  expect(record.usage).toMatchObject({ output_tokens: reported(3), reasoning_tokens: UNKNOWN });
});

test("Ollama's count of cached input is recorded, and passed on", async () => {
  const last = { done: true, prompt_eval_count: 80, prompt_eval_cached_count: 64, eval_count: 3 };
  runs.ollama.reply = replyLines(said({ content: 'hello' }), `${JSON.stringify(last)}\n`);
  const reply = await runs.ask('chat/completions');
  expect(reply.json().usage.prompt_tokens_details).toEqual({ cached_tokens: 64 });
  expect((await runs.gateway.recordOf(reply)).usage).toMatchObject({
    input_tokens: reported(80),
    cached_tokens: reported(64),
  });
});
