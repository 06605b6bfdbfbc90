import { expect, test } from 'vitest';
import { replyJson } from '../support/provider.ts';
import { servedBy, startPool, untilHeld } from './support.ts';

const LOCAL = { input: 1, output: 1 };
const CLOUD = { input: 1000, output: 1000 };
const on = (provider, more = {}) => ({ provider, model: 'b', ...more });
const sentTo = (member) => JSON.parse(member.server.seen.at(-1).text);

const withFallback = (big = {}) =>
  startPool(
    { gpu: {}, cloud: {}, far: {} },
    {
      models: {
        m: { targets: [on('gpu')], fallbacks: ['big'], price: LOCAL, defaults: { chat: { top_k: 20 } } },
        big: { targets: [on('cloud')], fallbacks: ['last'], price: CLOUD, defaults: { chat: { seed: 1 } }, ...big },
        last: { targets: [on('far')] },
      },
    },
  );

test('a fallback serves with its own price and policy, and is named', async () => {
  const pool = await withFallback();
  expect((await pool.ask()).headers['x-iop-provider']).toBe('gpu');
  pool.gpu.refuse(429);
  const reply = await pool.ask();
  expect(reply.headers['x-iop-provider']).toBe('cloud');
  expect([sentTo(pool.cloud).seed, sentTo(pool.cloud).top_k]).toEqual([1, undefined]);
  expect(await pool.gateway.recordOf(reply)).toMatchObject({
    model: 'm',
    provider: 'cloud',
    inserted: ['seed'],
    cost_usd: { value: 0.01 },
    attempts: [
      { provider: 'gpu', status: 429 },
      { provider: 'cloud', model: 'big', status: 200 },
    ],
  });
});

test("a fallback's own fallbacks are not followed", async () => {
  const pool = await withFallback();
  for (const member of [pool.gpu, pool.cloud]) member.refuse(429);
  expect([servedBy(await pool.ask()), pool.far.prompts()]).toEqual([429, []]);
});

test('a key never reaches a fallback that it may not use, from the moment that it may not', async () => {
  const pool = await withFallback();
  const key = await pool.gateway.newKey('narrow', { models: ['m', 'big'] });
  pool.gpu.refuse(429);
  expect(servedBy(await pool.ask('allowed', { key }))).toBe('cloud');
  await pool.gateway.admin.call('updateKey', { params: { name: 'narrow' }, body: { models: ['m'] } });
  expect(servedBy(await pool.ask('barred', { key }))).toBe(429);
  await pool.gateway.admin.call('drainProvider', { params: { name: 'gpu' } });
  expect([servedBy(await pool.ask('barred', { key })), pool.cloud.prompts()]).toEqual([503, ['allowed']]);
});

test('a key with a budget in USD reaches no fallback without a price', async () => {
  const pool = await withFallback({ price: undefined });
  const key = await pool.gateway.newKey('paying', { budget_usd: 5 });
  pool.gpu.refuse(429);
  expect([servedBy(await pool.ask('hi', { key })), servedBy(await pool.ask())]).toEqual([429, 'cloud']);
});

test('a response that a fallback stores is continued and read there', async () => {
  const pool = await withFallback();
  pool.gpu.refuse(429);
  pool.cloud.server.reply = replyJson({ id: 'resp_1', status: 'completed', output: [] });
  await pool.gateway.post('responses', { model: 'm', input: 'hi' });
  pool.gpu.serve();
  const next = await pool.gateway.post('responses', { model: 'm', input: 'more', previous_response_id: 'resp_1' });
  const read = await pool.gateway.post('responses/resp_1', undefined, { method: 'GET' });
  expect([next, read].map(({ headers }) => headers['x-iop-provider'])).toEqual(['cloud', 'cloud']);
});

test("each target has its own policy and price, laid over the model's", async () => {
  const targets = [
    on('gpu', { defaults: { chat: { top_k: 20 } } }),
    on('thinker', { priority: 1, think: true }),
    on('cloud', { priority: 2, price: CLOUD, defaults: { chat: {} } }),
  ];
  const pool = await startPool(
    { gpu: { engine: 'vllm' }, thinker: { engine: 'vllm' }, cloud: {} },
    { models: { m: { targets, think: false, price: LOCAL, defaults: { chat: { temperature: 0.6 } } } } },
  );
  for (const member of [pool.gpu, pool.thinker]) member.refuse(429);
  const record = await pool.gateway.recordOf(await pool.ask());
  expect(sentTo(pool.gpu)).toMatchObject({
    top_k: 20,
    temperature: 0.6,
    chat_template_kwargs: { enable_thinking: false },
  });
  expect(sentTo(pool.thinker)).toMatchObject({ temperature: 0.6, chat_template_kwargs: { enable_thinking: true } });
  expect([sentTo(pool.thinker).top_k, Object.keys(sentTo(pool.cloud))]).toEqual([undefined, ['model', 'messages']]);
  expect(record).toMatchObject({ inserted: [], cost_usd: { value: 0.01 } });
});

test.each([false, true])('servers and runners fail over to each other (streamed: %s)', async (stream) => {
  const pool = await startPool({ gpu: {}, office: { type: 'runner', priority: 1 }, cloud: { priority: 2 } });
  const served = async () => {
    const reply = await pool.ask('hi', { fields: { stream } });
    const { path, outcome } = await pool.gateway.recordOf(reply);
    return [reply.headers['x-iop-provider'], path, outcome];
  };
  pool.gpu.refuse(429);
  expect(await served()).toEqual(['office', 'normalized', 'ok']);
  pool.office.refuse(503);
  expect(await served()).toEqual(['cloud', 'passthrough', 'ok']);
});

test('a request that a runner cannot take goes to a server, and is not called invalid when that is down', async () => {
  const pool = await startPool({ office: { type: 'runner' }, gpu: { priority: 1 } });
  const fields = { logprobs: true, n: 2 };
  expect(servedBy(await pool.ask('hi', { fields }))).toBe('gpu');
  expect((await pool.gateway.post('audio/speech', { model: 'm', input: 'hi' })).status).toBe(200);
  await pool.gpu.server.stop();
  expect([servedBy(await pool.ask('hi', { fields })), pool.office.prompts()]).toEqual([502, []]);
});

test('an unstreamed run whose backend breaks off halfway is served whole by another, and counted once', async () => {
  const pool = await startPool({ office: { type: 'runner' }, gpu: { priority: 1 } });
  pool.office.ollama.answer = ({ response }) =>
    response.write(`${JSON.stringify({ message: { content: 'half' } })}\n`, () => response.destroy());
  const reply = await pool.ask();
  expect(servedBy(reply)).toBe('gpu');
  expect(await pool.gateway.recordOf(reply)).toMatchObject({
    preview: { response: '«3 latin»' },
    usage: { total_tokens: { value: 10 } },
  });
});

test("work on one target is not charged at another's price", async () => {
  const targets = [on('office'), on('cloud', { priority: 1, price: CLOUD })];
  const models = { m: { targets }, direct: { targets: targets.slice(1) } };
  const pool = await startPool({ office: { type: 'runner' }, cloud: { slots: 1, queue_timeout_s: 0.2 } }, { models });
  pool.cloud.hold();
  const holder = pool.ask('hi', { model: 'direct' });
  await untilHeld(pool.cloud, 1);
  pool.office.ollama.answer = ({ response }) =>
    response.write(`${JSON.stringify({ message: { content: 'half' } })}\n`, () => response.destroy());
  expect(await pool.gateway.recordOf(await pool.ask())).toMatchObject({ status: 504, cost_usd: { value: null } });
  pool.cloud.held[0]();
  await holder;
});
