import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { toRow } from '../../src/worker/ledger/row.ts';
import { idOf, MINUTE, recordAt, startRig } from '../support/ledger.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

const outcomeOf = async (id) => (await rig.admin.call('getRequest', { params: { id } })).outcome;

test('a record whose lease runs out keeps its charge and frees its slot; its settle then replaces it', async () => {
  const key = await rig.newKey('lapsed', { concurrency: 1, budget_tokens: 4000 });
  const { cursor } = await rig.admin.call('listChanges', { query: { after: 'latest' } });
  const release = rig.hold();
  const pending = rig.ask(key);
  await rig.untilSeen(1);
  const { reserved_tokens } = await rig.keyInfo('lapsed');
  await rig.advance(MINUTE);
  await rig.evict();
  await rig.alarm();

  const [abandoned] = await rig.list({ key: 'lapsed' });
  expect(abandoned).toMatchObject({ outcome: 'abandoned', ended_at: null, usage: { total_tokens: { value: null } } });
  expect(await rig.keyInfo('lapsed')).toMatchObject({ running: 0, reserved_tokens: 0, spent_tokens: reserved_tokens });
  expect(await rig.usage({ key: 'lapsed' })).toMatchObject([{ requests: 1, errors: 1 }]);
  const seen = await rig.admin.call('listChanges', { query: { after: cursor } });
  expect(seen.records).toEqual([abandoned]);

  release();
  const id = idOf(await pending);
  expect(await rig.list({ key: 'lapsed' })).toMatchObject([{ id, outcome: 'ok' }]);
  expect((await rig.keyInfo('lapsed')).spent_tokens).toBe(10);
  expect(await rig.usage({ key: 'lapsed' })).toMatchObject([{ requests: 1, errors: 0, input_tokens_reported: 7 }]);
  const next = await rig.admin.call('listChanges', { query: { after: seen.cursor } });
  expect(next.records).toMatchObject([{ id, outcome: 'ok' }]);
  expect((await rig.ask(key)).status).toBe(200);
});

test('a renewed lease survives the sweep and a sleep, and moves the record to its new provider', async () => {
  const [kept, dropped] = [0, 1].map(() => recordAt(rig.now(), { outcome: 'running' }));
  await rig.write({ opens: [kept, dropped].map((record) => [1, toRow(record, 1), ['m', 0, null]]) });
  await rig.advance(40_000);
  await rig.write({ renewals: [toRow({ ...kept, provider: 'second' }, 1)] });
  await rig.evict();
  await rig.advance(20_000);
  await rig.alarm();
  expect([await outcomeOf(kept.id), await outcomeOf(dropped.id)]).toEqual(['running', 'abandoned']);
  expect(await rig.list({ provider: 'second' })).toMatchObject([{ id: kept.id }]);
});

test('the alarm comes by itself', async () => {
  const own = await startRig();
  try {
    // Opened by a clock that is behind, so that the lease of 45 s ends two seconds later by the runtime's own.
    await own.advance(-43_000);
    const record = recordAt(own.now(), { outcome: 'running' });
    await own.write({ opens: [[1, toRow(record, 1), null]] });
    await own.advance(43_000);
    expect((await own.recordOf(record.id)).outcome).toBe('abandoned');
  } finally {
    await own.stop();
  }
});

test('a batch that fails half way leaves nothing behind, in the tables or in memory', async () => {
  const record = recordAt(rig.now());
  const before = await rig.keyInfo('test');
  const opens = [[1, toRow(recordAt(rig.now(), { outcome: 'running' }), 1), ['m', 0, null]], null];
  await expect(rig.write({ settles: [toRow(record, 1)], opens })).rejects.toThrow();
  expect(await rig.keyInfo('test')).toEqual(before);
  await rig.settle([record, record]);
  expect((await rig.keyInfo('test')).spent_tokens).toBe(before.spent_tokens + 10);
});
