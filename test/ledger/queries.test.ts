// Seeded records go in through the ledger's own batch call, out of order, and every view is compared with plain sums.
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Dimension, Totals } from '../../src/protocol/admin/ledger.ts';
import { LedgerRecord } from '../../src/protocol/record.ts';
import { DAY, HOUR, jsonLines, recordAt, startRig, UNKNOWN } from '../support/ledger.ts';

const SEED = 4;
const NOW = Date.now();
const NAMES = {
  key: ['a', 'b', '0', 'it\'s "quoted"'],
  team: [null, 'x', 'y'],
  model: ['m', 'n', null],
  provider: ['p', 'q', null],
  workspace: [undefined, '', 'w%'],
  principal: [undefined, '김민준', 'a\\b\n\0c'],
  task_id: [undefined, 't1', 't2'],
  outcome: ['ok', 'ok', 'cancelled', 'rejected', 'provider_error'],
};
const anyOf = (values) => fc.constantFrom(...values);
const instant = fc
  .tuple(fc.noBias(fc.integer({ min: NOW - 5 * DAY, max: NOW })), anyOf([1, 1, HOUR, DAY]))
  .map(([ms, step]) => ms - (ms % step));
const figure = (value, sources) => fc.oneof(fc.constant(UNKNOWN), fc.record({ value, source: anyOf(sources) }));
const count = (...sources) => figure(fc.nat(5000), sources);
const either = ['provider_reported', 'estimated'];
const trace = (valid_json) => ({ name: 'f', arguments_length: 1, arguments_hash: 'h', valid_json, preview: '{' });

const record = fc
  .record({
    ms: instant,
    ...Object.fromEntries(Object.entries(NAMES).map(([name, values]) => [name, anyOf(values)])),
    tool_calls: anyOf([[], [], [trace(true), trace(null)], [trace(true), trace(false)]]),
    // Whole 1,024ths add up exactly in any order.
    cost_usd: figure(
      fc.nat(5000).map((n) => n / 1024),
      [...either, 'mixed'],
    ),
    usage: fc.record({
      input_tokens: count(...either),
      output_tokens: count(...either),
      total_tokens: count(...either, 'mixed'),
      cached_tokens: count('provider_reported'),
      cache_write_tokens: count('provider_reported'),
      reasoning_tokens: count('provider_reported'),
      reasoning_tokens_estimated: count('estimated'),
    }),
  })
  .map(({ ms, workspace, principal, task_id, ...fields }) =>
    JSON.parse(JSON.stringify(recordAt(ms, { ...fields, metadata: { workspace, principal, task_id } }))),
  );

const records = await fc.sample(record, { seed: SEED, numRuns: 3500 });
records.splice(1500, 0, recordAt(NOW - DAY, { key: 'rare', metadata: { principal: 'once' } }));

function filterOn(names) {
  const equal = fc.subarray(names, { maxLength: 3 }).chain((chosen) => {
    const values = (name) => [
      ...NAMES[name].filter((value) => typeof value === 'string'),
      ...(name === 'key' ? ['rare'] : []),
    ];
    return fc.record(Object.fromEntries(chosen.map((name) => [name, anyOf(values(name))])));
  });
  const ends = fc.tuple(instant, instant, fc.boolean(), fc.boolean()).map(([a, b, hasSince, hasUntil]) => ({
    ...(hasSince && { since: new Date(Math.min(a, b)).toISOString() }),
    ...(hasUntil && { until: new Date(Math.max(a, b)).toISOString() }),
  }));
  return fc.tuple(equal, ends).map((parts) => Object.assign({}, ...parts));
}

const recordFilter = fc
  .tuple(filterOn(Object.keys(NAMES)), anyOf([{}, {}, { bad_tool_calls: 'true' }]))
  .map((parts) => Object.assign({}, ...parts));

function nameOf(it, name) {
  if (name === 'day') return it.started_at.slice(0, 10);
  if (name === 'bad_tool_calls') return String(it.tool_calls.some((call) => call.valid_json === false));
  return it[name] ?? it.metadata[name] ?? null;
}

const matching = ({ since = '', until = '9', ...equal }) =>
  records.filter(
    (it) =>
      it.started_at >= since &&
      it.started_at < until &&
      Object.entries(equal).every(([name, value]) => nameOf(it, name) === value),
  );

function totalsOf(some) {
  const sum = (read, keep = () => true) =>
    some
      .map(read)
      .filter(keep)
      .reduce((all, { value }) => all + value, 0);
  const apart = (name, read) => ({
    [`${name}_reported`]: sum(read, ({ source }) => source === 'provider_reported'),
    [`${name}_estimated`]: sum(read, ({ source }) => source !== 'provider_reported'),
  });
  return Totals.parse({
    requests: some.length,
    errors: some.filter(({ outcome }) => outcome !== 'ok' && outcome !== 'cancelled').length,
    ...apart('input_tokens', (it) => it.usage.input_tokens),
    ...apart('output_tokens', (it) => it.usage.output_tokens),
    ...apart('cost_usd', (it) => it.cost_usd),
    cached_tokens: sum((it) => it.usage.cached_tokens),
    reasoning_tokens: sum((it) => it.usage.reasoning_tokens),
    reasoning_tokens_estimated: sum((it) => it.usage.reasoning_tokens_estimated),
    kept_tokens: 0,
    kept_usd: 0,
  });
}

const chargesOf = (it) => ({
  ...it,
  credited_tokens: 0,
  credited_usd: 0,
  charged_tokens:
    it.input_tokens_reported + it.input_tokens_estimated + it.output_tokens_reported + it.output_tokens_estimated,
  charged_usd: it.cost_usd_reported + it.cost_usd_estimated,
});

const ids = (some) => some.map(({ id }) => id);
const holds = (numRuns, ...args) => fc.assert(fc.asyncProperty(...args), { seed: SEED, numRuns });

let rig;
beforeAll(async () => {
  rig = await startRig();
  for (let at = 0; at < records.length; at += 700) {
    // Some records are sent twice, and the last of them are not yet folded when the tests begin.
    await rig.usage();
    await rig.settle(records.slice(Math.max(0, at - 20), at + 700));
  }
});
afterAll(() => rig.stop());

test('pages hold every matching record once, newest first', () =>
  holds(60, recordFilter, fc.integer({ min: 150, max: 1000 }), async (filter, limit) => {
    const found = [];
    let cursor;
    do {
      const page = await rig.admin.call('listRequests', { query: { ...filter, limit, cursor } });
      cursor = page.next_cursor ?? undefined;
      if (cursor) expect(page.records).toHaveLength(limit);
      found.push(...ids(page.records));
    } while (cursor);
    expect(found).toEqual(ids(matching(filter)).sort().reverse());
  }));

test('the change cursor yields every matching record once, in the order written', () =>
  holds(40, recordFilter, async (filter) => {
    const found = [];
    for (let page = { cursor: undefined, records: [null] }; page.records.length > 0; found.push(...ids(page.records))) {
      page = await rig.admin.call('listChanges', { query: { ...filter, limit: 600, after: page.cursor } });
    }
    expect(found).toEqual(ids(matching(filter)));
  }));

test('rollups equal the sum of their records, for any grouping, filter and range', () =>
  holds(120, fc.shuffledSubarray(Dimension.options), filterOn(Dimension.options.slice(0, -1)), async (by, filter) => {
    const groups = Map.groupBy(matching(filter), (it) =>
      JSON.stringify(Object.fromEntries(by.map((name) => [name, nameOf(it, name)]))),
    );
    const rows = await rig.usage({ ...filter, by: by.join() });
    expect(rows).toHaveLength(groups.size);
    expect(Object.fromEntries(rows.map(({ group, ...totals }) => [JSON.stringify(group), totals]))).toEqual(
      Object.fromEntries(Array.from(groups, ([group, some]) => [group, chargesOf(totalsOf(some))])),
    );
  }));

test.each(['1h', '24h', '7d', '30d'])('each point of the %s series is the sum of its step', async (window) => {
  const { step_s, points, total } = await rig.admin.call('getSeries', { query: { window } });
  for (const { at, ...point } of points) {
    const until = new Date(Date.parse(at) + step_s * 1000).toISOString();
    expect(point).toMatchObject(totalsOf(matching({ since: at, until })));
  }
  expect(total).toMatchObject(totalsOf(matching({ since: points[0].at })));
  expect(Date.parse(points.at(-1).at) + step_s * 1000).toBeGreaterThan(NOW);
});

test('an export gives back every record as it was written', async () => {
  const exported = await jsonLines(await rig.admin.call('exportRequests'));
  expect(exported).toEqual(records);
  LedgerRecord.array().parse(exported);
});

test.each([
  ['listRequests', { cursor: 'nonsense' }, 'cursor'],
  ['listRequests', { since: '02/01/2027' }, 'since'],
  ['listRequests', { since: '2027-02-01', until: '2027-01-01' }, 'later than until'],
  ['listChanges', { after: '99999999' }, 'after'],
  ['exportRequests', { after: '-1' }, 'after'],
  ['getUsage', { by: 'key,colour' }, '"colour" is not one of'],
])('%s with %j is refused, naming the cause', async (call, query, message) => {
  await expect(rig.admin.call(call, { query })).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining(message),
  });
});
