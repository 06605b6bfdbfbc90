import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { codeOf, MINUTE, startRig } from '../support/ledger.ts';
import { replyEndlessly } from '../support/provider.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

test('a key without limits gets no rate limit headers', async () => {
  expect(Object.keys((await rig.chat('m')).headers).filter((name) => name.includes('ratelimit'))).toEqual([]);
});

test('requests a minute are counted over a sliding minute, and refusals do not count', async () => {
  const key = await rig.newKey('rpm', { rpm: 2 });
  expect((await rig.ask(key)).headers).toMatchObject({
    'x-ratelimit-limit-requests': '2',
    'x-ratelimit-remaining-requests': '1',
    'x-ratelimit-reset-requests': '60s',
  });
  await rig.advance(30_000);
  await rig.ask(key);
  const refused = await rig.ask(key);
  expect(codeOf(refused)).toBe('429 rate_limit_exceeded');
  expect(refused.headers['x-ratelimit-remaining-requests']).toBe('0');
  expect(await rig.recordOf(refused)).toMatchObject({ outcome: 'rejected', status: 429 });
  expect(rig.provider.seen).toHaveLength(2);

  const waitS = Number(refused.headers['retry-after']);
  expect(waitS).toBeGreaterThan(15);
  expect(waitS).toBeLessThanOrEqual(30);
  await rig.advance(waitS * 1000);
  expect([(await rig.ask(key)).status, (await rig.ask(key)).status]).toEqual([200, 429]);
});

test('tokens a minute count what was used, not what was reserved', async () => {
  const key = await rig.newKey('tpm', { tpm: 25 });
  const statuses = [];
  for (let i = 0; i < 3; i++) statuses.push((await rig.ask(key)).status);
  const refused = await rig.ask(key);
  expect([...statuses, codeOf(refused)]).toEqual([200, 200, 200, '429 rate_limit_exceeded']);
  expect(refused.headers).toMatchObject({ 'x-ratelimit-limit-tokens': '25', 'x-ratelimit-remaining-tokens': '0' });
  await rig.advance(MINUTE);
  expect((await rig.ask(key)).status).toBe(200);
});

test('limits hold when the ledger has slept in between', async () => {
  const keys = await Promise.all(
    [{ rpm: 1 }, { tpm: 10 }, { budget_tokens: 10 }, { concurrency: 1 }].map((it, i) => rig.newKey(`slept-${i}`, it)),
  );
  for (const key of keys.slice(0, 3)) await rig.ask(key);
  const release = rig.hold();
  const open = rig.ask(keys[3]);
  await rig.untilSeen(4);
  await rig.evict();
  for (const key of keys) expect((await rig.ask(key)).status).toBe(429);
  release();
  expect((await open).status).toBe(200);
  expect((await rig.ask(keys[3])).status).toBe(200);
});

test('with a concurrency of one, calls in turn are all served', async () => {
  const key = await rig.newKey('in-turn', { concurrency: 1 });
  for (let i = 0; i < 20; i++) expect((await rig.ask(key)).status).toBe(200);
});

test('a caller who leaves frees the slot and the reservation, and pays for the tokens so far', async () => {
  const key = await rig.newKey('leaves', { concurrency: 1, budget_tokens: 4000 });
  rig.provider.reply = replyEndlessly;
  const onData = (text, hangUp) => text.split('tick').length > 3 && hangUp();
  const record = await rig.recordOf(await rig.ask(key, { stream: true }, { onData }));
  expect(record).toMatchObject({ outcome: 'cancelled', usage: { output_tokens: { source: 'estimated' } } });
  expect(record.usage.output_tokens.value).toBeGreaterThanOrEqual(3);
  const spent_tokens = record.usage.total_tokens.value;
  expect(await rig.keyInfo('leaves')).toMatchObject({ running: 0, reserved_tokens: 0, spent_tokens });
  expect(await rig.list({ key: 'leaves' })).toHaveLength(1);
  rig.provider.reset();
  expect((await rig.ask(key)).status).toBe(200);
});
