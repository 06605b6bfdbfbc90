import { afterAll, beforeAll, expect, test } from 'vitest';
import { against, iop } from '../cli/support/cli.ts';
import { DAY, HOUR, idOf, recordAt, startRig } from '../support/ledger.ts';
import { completion, replyJson } from '../support/provider.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());

test('misspelt model names make one group, and each record keeps its own', async () => {
  const key = await rig.newKey('typos', { rpm: 1000 });
  await Promise.all(Array.from({ length: 50 }, (_, index) => rig.chat(`mm${index}`, {}, { key })));
  const since = new Date(rig.now() - 60_000).toISOString();
  for (const query of [{ by: 'model' }, { by: 'model,principal' }, { by: 'model', since }]) {
    expect(await rig.usage({ key: 'typos', ...query })).toMatchObject([{ group: { model: null }, requests: 50 }]);
  }
  expect(await rig.list({ key: 'typos', model: 'mm7' })).toMatchObject([{ model: 'mm7' }]);
});

test('a refusal by a limit blames no provider, and one that was failed over can be found', async () => {
  const { url } = rig.provider;
  const targets = [
    { provider: 'first', model: 'busy' },
    { provider: 'second', priority: 1 },
  ];
  await rig.apply({
    providers: { first: { type: 'openai', url }, second: { type: 'openai', url } },
    models: { m: { targets } },
  });
  rig.provider.reply = (response, { text }) => replyJson(completion(), text.includes('busy') ? 429 : 200)(response);
  const key = await rig.newKey('limited', { rpm: 1 });
  const [served, refused] = [await rig.ask(key), await rig.ask(key)];
  expect(await rig.recordOf(refused)).toMatchObject({ outcome: 'rejected', provider: null, attempts: [] });
  expect(await rig.usage({ by: 'provider', key: 'limited' })).toMatchObject([
    { group: { provider: null }, errors: 1 },
    { group: { provider: 'second' }, errors: 0 },
  ]);
  const found = JSON.parse((await iop('ledger list --tried first --json', against(rig))).stdout);
  expect(found.records.map(({ id }) => id)).toEqual([idOf(served)]);
  expect(await rig.list({ tried: 'firs' })).toEqual([]);
});

test('a model whose providers are all drained keeps its name in the sums', async () => {
  for (const name of ['first', 'second']) await rig.admin.call('drainProvider', { params: { name } });
  expect((await rig.ask(await rig.newKey('drained', { rpm: 9 }))).status).toBe(503);
  expect(await rig.usage({ by: 'model', key: 'drained' })).toMatchObject([{ group: { model: 'm' } }]);
});

test('a CSV of more groups than a report may hold is streamed whole', async () => {
  const people = 52_000;
  const today = rig.now() - (rig.now() % DAY);
  const made = (ms, from, to) =>
    Array.from({ length: to - from }, (_, at) =>
      recordAt(ms, { key: 'many', metadata: { principal: `p,${from + at}` } }),
    );
  for (let at = 0; at < people; at += 4000) await rig.settle(made(today - DAY, at, at + 4000));
  for (const ms of [today - 2 * DAY, today - 2 * DAY - HOUR]) await rig.settle(made(ms, 0, 10));
  const query = { by: 'principal', key: 'many', since: new Date(today - 2 * DAY - 2 * HOUR).toISOString() };
  await expect(rig.usage(query)).rejects.toThrow(/CSV/);

  const [header, ...lines] = (await (await rig.admin.call('exportUsage', { query })).text()).trimEnd().split('\r\n');
  expect(header).toMatch(/^principal,requests,/);
  expect([lines.length, new Set(lines).size]).toEqual([people, people]);
  expect(lines.filter((line) => /^"p,\d",3,0,21,/.test(line))).toHaveLength(10);
  expect(await rig.query('SELECT count(*) AS left FROM report_rows')).toEqual([{ left: 0 }]);
}, 90_000);
