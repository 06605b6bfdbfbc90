import { beforeEach, describe, expect, test } from 'vitest';
import { until } from '../support/http.ts';
import { completion, replyEndlessly, replyJson } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({ providers: 3 });

// Each pool has new providers, so that no test inherits another's health, slots or drains.
let pools = 0;
let names;
function pool(targets, settings = {}) {
  names = targets.map((_, index) => `p${pools++}-${index}`);
  return t.gateway.apply({
    providers: Object.fromEntries(
      names.map((name, index) => [name, { type: 'openai', url: t.providers[index].url, ...settings }]),
    ),
    models: { m: { targets: targets.map((target, index) => ({ provider: names[index], ...target })) } },
  });
}
const counts = () => t.providers.map(({ seen }) => seen.length);
const ask = (content, fields, options) =>
  t.gateway.chat('m', { messages: [{ role: 'user', content }], ...fields }, options);
const askMany = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));
const reset = (response) => response.destroy();

describe('failover', () => {
  beforeEach(() => pool([{ model: 'first' }, { priority: 1, model: 'second' }], { first_byte_timeout_s: 1 }));

  test.each([
    ['a reset', reset, null],
    ['530', replyJson('<html>', 530), null],
    ...[429, 502, 503].map((status) => [`${status}`, replyJson({ error: 'no' }, status), status]),
  ])('follows %s, with the body spliced for the next target', async (_, reply, status) => {
    t.providers[0].reply = reply;
    const record = await t.gateway.recordOf(await ask('hi'));
    expect(record).toMatchObject({
      outcome: 'ok',
      provider: names[1],
      attempts: [{ status }, { status: 200 }],
      error: null,
    });
    expect(JSON.parse(t.providers[1].seen[0].text).model).toBe('second');
  });

  test.each([
    ['m', 200_000],
    ['first', 200_000],
    ['first', 2_000_000],
  ])('gives the next target all of a prompt that went to the first as %s, in %i bytes', async (model, size) => {
    await pool([{ model }, { priority: 1, model: 'second' }]);
    t.providers[0].reply = replyJson({ error: 'no' }, 503);
    const content = 'word '.repeat(size / 5);
    expect((await ask(content)).status).toBe(200);
    for (const { seen } of t.providers.slice(0, 2)) expect(JSON.parse(seen[0].text).messages[0].content).toBe(content);
  });

  test.each([
    ['a 400 for context length', replyJson({ error: 'maximum context length is 4096' }, 400), 400, /maximum context/],
    ['a 500', replyJson({ error: 'crashed' }, 500), 500, /crashed/],
    ['a 524', replyJson('<html>', 524, { 'content-type': 'text/html' }), 504, /provider_timeout/],
    ['silence', () => {}, 504, /provider_timeout/],
  ])('never follows %s', async (_, reply, status, text) => {
    t.providers[0].reply = reply;
    expect(await ask('hi')).toMatchObject({ status, text: expect.stringMatching(text) });
    expect(counts()).toEqual([1, 0, 0]);
  });

  test('relays the last reply when the targets run out', async () => {
    t.providers[0].reply = replyJson('{"error":"loading"}', 503);
    t.providers[1].reply = reset;
    const reply = await ask('hi');
    expect(reply).toMatchObject({ status: 503, text: '{"error":"loading"}' });
    expect(await t.gateway.recordOf(reply)).toMatchObject({ provider: names[0], outcome: 'provider_error' });
    expect(counts()).toEqual([1, 1, 0]);
  });

  test('skips a failing target until it recovers', async () => {
    t.providers[0].reply = reset;
    for (let i = 0; i < 10; i++) expect((await ask('hi')).status).toBe(200);
    expect(counts()[0]).toBeLessThan(4);
    t.providers[0].reset();
    await until('the first target to be used again', async () => (await ask('hi')) && counts()[0] >= 3);
  });

  test.each([400, 429])("never holds a caller's %i against a target", async (status) => {
    t.providers[0].reply = replyJson({ error: 'no' }, status);
    for (let i = 0; i < 10; i++) await ask('hi');
    expect(counts()[0]).toBe(10);
  });
});

describe('choice of target', () => {
  test('follows the weights, even when every caller has the same system prompt', async () => {
    await pool([{ weight: 3 }, {}, { priority: 1 }]);
    const system = { role: 'system', content: 'Be helpful. '.repeat(1000) };
    await askMany(200, (i) => t.gateway.chat('m', { messages: [system, { role: 'user', content: `question ${i}` }] }));
    expect(counts()).toEqual([expect.toSatisfy((count) => count > 130 && count < 170), expect.any(Number), 0]);
  });

  test('keeps a conversation on one target as it grows', async () => {
    await pool([{}, {}, {}]);
    const providers = await askMany(12, async (i) => {
      const opening = { role: 'user', content: [{ type: 'text', text: `question ${i}`, cache_control: {} }] };
      const later = [
        { role: 'user', content: `question ${i}` },
        { role: 'assistant', content: 'a' },
        { role: 'user', content: 'b' },
      ];
      const records = await Promise.all(
        [[opening], later].map(async (messages) => t.gateway.recordOf(await t.gateway.chat('m', { messages }))),
      );
      expect(records[1].provider).toBe(records[0].provider);
      return records[0].provider;
    });
    expect(new Set(providers).size).toBeGreaterThan(1);
  });

  test('goes by prompt_cache_key where there is one', async () => {
    await pool([{}, {}, {}]);
    await askMany(12, (i) => ask(`question ${i}`, { prompt_cache_key: 'thread-1' }));
    expect(counts().toSorted()).toEqual([0, 0, 12]);
  });
});

describe('max_concurrency', () => {
  let held;
  beforeEach(() => {
    held = [];
    for (const provider of t.providers) provider.reply = (response) => held.push(response);
  });
  const answer = replyJson(completion());
  const running = async () => (await t.gateway.admin.call('getStatus')).providers[0].running;

  test('is never passed, and those in line are served', async () => {
    await pool([{}], { max_concurrency: 2 });
    const replies = askMany(8, (i) => ask(`${i}`));
    await expect.poll(running).toBe(8);
    for (let served = 0; served < 8; served++) {
      await until('a slot to be used', () => held.length === Math.min(2, 8 - served));
      answer(held.shift());
    }
    const records = await Promise.all((await replies).map(t.gateway.recordOf));
    expect(records.map(({ outcome }) => outcome)).toEqual(Array(8).fill('ok'));
    expect(records.some(({ timing }) => timing.queue_ms > 0)).toBe(true);
  });

  test('sends a conversation to an equal target that is free, sooner than wait', async () => {
    await pool([{}, {}, { priority: 1 }], { max_concurrency: 1 });
    const replies = askMany(2, () => ask('same'));
    await expect.poll(counts).toEqual([1, 1, 0]);
    held.forEach(answer);
    await replies;
  });

  test('times out a request that waits too long', async () => {
    await pool([{}], { max_concurrency: 1, queue_timeout_s: 0.3 });
    const first = ask('first');
    await until('the slot to be taken', () => held.length);
    const second = await ask('second');
    expect([second.status, second.json().error.code]).toEqual([504, 'queue_timeout']);
    answer(held[0]);
    await first;
  });

  test('gets its slot back from a caller who leaves', async () => {
    await pool([{}], { max_concurrency: 1 });
    t.provider.reply = replyEndlessly;
    await ask('first', { stream: true }, { onData: (_, hangUp) => hangUp() });
    t.provider.reset();
    expect((await ask('second')).status).toBe(200);
  });
});

test('a drained provider finishes what it has and gets nothing new, until it is resumed', async () => {
  await pool([{}, { priority: 1 }]);
  const [params, held] = [{ name: names[0] }, []];
  t.provider.reply = (response) => held.push(response);
  const open = ask('open');
  await until('the request', () => held.length);
  await expect
    .poll(() => t.gateway.admin.call('drainProvider', { params }))
    .toMatchObject({ drained: true, running: 1 });
  expect((await t.gateway.recordOf(await ask('new'))).provider).toBe(names[1]);

  await t.gateway.admin.call('drainProvider', { params: { name: names[1] } });
  expect((await ask('nowhere')).json().error).toMatchObject({
    code: 'overloaded',
    message: expect.stringContaining('drained'),
  });

  t.provider.reset().reply(held[0]);
  expect((await open).status).toBe(200);
  await expect.poll(() => t.gateway.admin.call('drainProvider', { params })).toMatchObject({ running: 0 });
  await t.gateway.admin.call('resumeProvider', { params });
  expect((await t.gateway.recordOf(await ask('again'))).provider).toBe(names[0]);
});

test('a drain counts a request that has only just reached the provider', async () => {
  await pool([{}]);
  const [params, held, replies, counted] = [{ name: names[0] }, [], [], []];
  // The more requests are open, the longer a record waits for its batch.
  for (let open = 1; open <= 20; open++) {
    await new Promise((arrived) => {
      t.provider.reply = (response) => arrived(held.push(response));
      replies.push(ask('open'));
    });
    counted.push((await t.gateway.admin.call('drainProvider', { params })).running);
    await t.gateway.admin.call('resumeProvider', { params });
  }
  for (const response of held) t.provider.reset().reply(response);
  await Promise.all(replies);
  expect(counted).toEqual(held.map((_, index) => index + 1));
});
