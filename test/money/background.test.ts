import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { ADMIN_TOKEN } from '../support/gateway.ts';
import { send } from '../support/http.ts';
import { codeOf, idOf, MINUTE, reported, startRig } from '../support/ledger.ts';
import { catalogFor, replyJson } from '../support/provider.ts';

const DONE = { status: 'completed', usage: { input_tokens: 7, output_tokens: 30 } };

let rig;
/** What the provider has stored, by id. */
const stored = new Map();
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());
beforeEach(() => {
  rig.provider.reset().reply = (response, { url, method }) => {
    const [, , , id = `resp_${crypto.randomUUID()}`, action] = url.split('/');
    if (url === '/v1/responses') stored.set(id, { status: 'queued' });
    if (action === 'cancel') stored.set(id, { status: 'cancelled' });
    if (method === 'DELETE') return replyJson({ id, deleted: stored.delete(id) })(response);
    replyJson({ id, object: 'response', output: [], ...stored.get(id) }, stored.has(id) ? 200 : 404)(response);
  };
});

const start = (key, fields) =>
  rig.post('responses', { model: 'm', input: 'hi', background: true, max_output_tokens: 50_000, ...fields }, { key });
const call = (key, reply, method, action = '') =>
  rig.post(`responses/${reply.json().id}${action}`, '', { key, method });
const recordOf = (reply) => rig.admin.call('getRequest', { params: { id: idOf(reply) } });

test('they count against concurrency while they run, and cancel and GET always work', async () => {
  const key = await rig.newKey('one', { concurrency: 1, rpm: 2, budget_tokens: 10_000 });
  const replies = await Promise.all(Array.from({ length: 50 }, () => start(key)));
  const [first, ...others] = replies.filter(({ status }) => status === 200);
  expect(others).toEqual([]);
  await rig.evict();
  expect(codeOf(await start(key))).toBe('429 rate_limit_exceeded');
  for (let i = 0; i < 5; i++) expect(codeOf(await call(key, first, 'GET'))).toBe('200');
  expect(await rig.keyInfo('one')).toMatchObject({ running: 1 });

  expect(codeOf(await call(key, first, 'POST', '/cancel'))).toBe('200');
  expect(await recordOf(first)).toMatchObject({ outcome: 'cancelled' });
  expect((await rig.keyInfo('one')).spent_tokens).toBeLessThan(5000);
  await rig.evict();
  expect(codeOf(await start(key))).toBe('200');
});

test('reading one that has ended replaces what was kept with its true use, once', async () => {
  const key = await rig.newKey('reads', { budget_usd: 1000 });
  const reply = await start(key);
  expect(await rig.usage({ key: 'reads' })).toMatchObject([{ kept_tokens: 50_000, kept_usd: 100 }]);
  stored.set(reply.json().id, DONE);
  for (let i = 0; i < 2; i++) await call(key, reply, 'GET');
  expect(await recordOf(reply)).toMatchObject({
    outcome: 'ok',
    finish_reason: 'stop',
    usage: { total_tokens: reported(37) },
    cost_usd: reported(0.067),
    kept: null,
  });
  expect(await rig.keyInfo('reads')).toMatchObject({ spent_tokens: 37, spent_usd: 0.067, running: 0, reserved_usd: 0 });
  expect(await rig.usage({ key: 'reads' })).toMatchObject([{ requests: 3, kept_tokens: 0, charged_tokens: 37 }]);
  const { text } = await send(`${rig.url}/metrics`, {
    method: 'GET',
    headers: { authorization: `Bearer ${ADMIN_TOKEN}` },
  });
  expect(text).toContain('iop_requests_total{key="reads",model="m",provider="p",outcome="ok"} 3\n');
  expect(text).toContain('{key="reads",model="m",provider="p",type="input",source="estimated"} 0\n');
});

test('one that nobody reads is found to have ended, also for a key with no limits', async () => {
  const reply = await start(await rig.newKey('unread'));
  stored.set(reply.json().id, DONE);
  await expect.poll(async () => (await rig.keyInfo('unread')).spent_tokens, { timeout: 15_000 }).toBe(37);
});

test('one that failed costs nothing, and reading it back is no error', async () => {
  const key = await rig.newKey('failed', { budget_tokens: 100 });
  const reply = await start(key);
  stored.set(reply.json().id, { status: 'failed', error: { code: 'server_error', message: 'no' } });
  expect(await recordOf(await call(key, reply, 'GET'))).toMatchObject({ outcome: 'ok' });
  expect(await recordOf(reply)).toMatchObject({ outcome: 'provider_error', kept: null });
  expect(await rig.keyInfo('failed')).toMatchObject({ spent_tokens: 0, running: 0 });
});

test.each([
  ['deleted', (key, reply) => call(key, reply, 'DELETE')],
  ['forgotten', (_, reply) => stored.delete(reply.json().id)],
  ['cancelled', (key, reply) => call(key, reply, 'POST', '/cancel')],
])('one that is %s frees its slot, and keeps output for as long as it ran', async (name, lose) => {
  const key = await rig.newKey(name, { budget_tokens: 40_000 });
  const reply = await start(key, { input: 'word '.repeat(20_000) });
  await rig.advance(30_000);
  await lose(key, reply);
  await rig.alarm();
  expect(await rig.keyInfo(name)).toMatchObject({ running: 0, reserved_tokens: 0 });
  expect((await recordOf(reply)).kept.tokens).toSatisfy((tokens) => tokens >= 3000 && tokens < 4500);
  expect(codeOf(await start(key))).toBe('200');
});

test('one whose provider is long silent frees its slot, locks nobody out, and is still corrected', async () => {
  const key = await rig.newKey('silent', { budget_tokens: 1000, concurrency: 1 });
  const reply = await start(key);
  const serve = rig.provider.reply;
  rig.provider.reply = replyJson({}, 503);
  await rig.advance(11 * MINUTE);
  await rig.alarm();
  await rig.evict();
  expect(await rig.keyInfo('silent')).toMatchObject({ running: 0 });
  expect((await rig.ask(key, { max_tokens: 16 })).status).toBe(503);
  expect(codeOf(await start(key))).toBe('429 rate_limit_exceeded');
  rig.provider.reply = serve;
  stored.set(reply.json().id, DONE);
  await call(key, reply, 'GET');
  expect((await rig.keyInfo('silent')).spent_tokens).toBe(37);
});

test('what is charged in advance cannot be credited', async () => {
  await start(await rig.newKey('early', { budget_usd: 1 }));
  const { credited } = await rig.admin.call('creditKey', { params: { name: 'early' }, body: { usd: 100 } });
  expect(credited).toEqual({ tokens: 0, usd: 0 });
});

test('one that the catalog made a background response counts too', async () => {
  await rig.apply(catalogFor(rig.provider, { defaults: { responses: { background: true } } }));
  const key = await rig.newKey('by default', { concurrency: 1 });
  const codes = [
    codeOf(await start(key, { background: undefined })),
    codeOf(await start(key, { background: undefined })),
  ];
  expect(codes).toEqual(['200', '429 rate_limit_exceeded']);
});
