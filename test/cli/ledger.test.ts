import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { listen } from '../support/http.ts';
import { catalogFor, completion, replyJson, startProvider } from '../support/provider.ts';
import { against, failureOf, folder, iop, jsonOf } from './support/cli.ts';

const HOSTILE = 'x\u001b]0;title\u0007\u009b2J\u202e';

let gateway;
let provider;
let reported;
let estimated;
let badCall;
const cli = (args, cwd) => iop(args, { cwd, ...against(gateway) });
const listed = async (flags) => (await jsonOf(cli(`ledger list ${flags} --json`))).records.map(({ id }) => id);

async function call(reply, fields, options) {
  provider.reply = replyJson(reply);
  return gateway.recordOf(await gateway.chat('m', fields, options));
}

beforeAll(async () => {
  provider = await startProvider();
  gateway = await startGateway({ catalog: catalogFor(provider, { price: { input: 1, output: 2 } }) });
  const tool_calls = [{ id: 'c', type: 'function', function: { name: 'lookup', arguments: '{"a":' } }];
  const choices = [{ index: 0, message: { role: 'assistant', tool_calls }, finish_reason: 'tool_calls' }];
  reported = await call(completion(), { metadata: { task_id: 't1', principal: HOSTILE } });
  estimated = await call(completion('some words', { usage: undefined }), {}, { key: await gateway.newKey('quiet') });
  badCall = await call(completion('', { choices }));
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

test('list filters, pages, and marks estimates', async () => {
  expect(await listed('--since 1h --model m --provider p --outcome ok')).toEqual([
    badCall.id,
    estimated.id,
    reported.id,
  ]);
  expect(await listed('--task t1')).toEqual([reported.id]);
  expect(await listed('--bad-tool-calls')).toEqual([badCall.id]);
  expect(await listed('--until 2020-01-01')).toEqual([]);
  const { next_cursor } = await jsonOf(cli('ledger list --limit 2 --json'));
  expect(await listed(`--cursor ${next_cursor}`)).toEqual([reported.id]);
  expect((await cli('ledger list --key quiet')).stdout).toMatch(/quiet +m +p +200 +ok +~\d+ +~\d+/);
});

test('show gives the record, and the verdict on each tool call', async () => {
  expect(await jsonOf(cli(`ledger show ${badCall.id} --json`))).toEqual(badCall);
  expect((await cli(`ledger show ${badCall.id}`)).stdout).toMatch(/tool call +lookup: INVALID JSON/);
  expect(await failureOf(cli('ledger show req_none'))).toContain('req_none');
});

test("a caller's control characters never reach the terminal", async () => {
  for (const args of [`ledger show ${reported.id}`, `ledger show ${reported.id} --json`, 'usage --by principal']) {
    const { stdout } = await cli(args);
    expect(stdout).toContain('x\\u001b]0;title');
    expect(stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test('usage keeps reported and estimated apart in each format', async () => {
  const { rows } = await jsonOf(cli('usage --by key --since 7d --json'));
  const byKey = Object.fromEntries(rows.map((row) => [row.group.key, row]));
  expect(byKey.test).toMatchObject({ requests: 2, input_tokens_reported: 14, input_tokens_estimated: 0 });
  expect(byKey.quiet).toMatchObject({
    input_tokens_reported: 0,
    input_tokens_estimated: estimated.usage.input_tokens.value,
  });
  const csv = parse((await cli('usage --by key,day --key test --csv')).stdout, { columns: true, bom: true });
  expect(csv).toMatchObject([{ key: 'test', output_tokens_reported: '6', output_tokens_estimated: '0' }]);
  expect((await cli('usage --by key')).stdout).toMatch(/IN REPORTED +IN ESTIMATED.*\ntotal +3 +0 +14 /s);
});

test('export writes a private file, never over one unasked, and goes on from its cursor', async () => {
  const cwd = folder({ 'kept.csv': 'mine' });
  expect(await failureOf(cli('ledger export --output kept.csv', cwd))).toContain('--force');
  expect(readFileSync(join(cwd, 'kept.csv'), 'utf8')).toBe('mine');
  const { stderr } = await cli('ledger export --format csv --output kept.csv --force', cwd);
  expect(parse(readFileSync(join(cwd, 'kept.csv')), { columns: true, bom: true })).toHaveLength(3);
  expect(statSync(join(cwd, 'kept.csv')).mode & 0o777).toBe(0o600);
  const later = await call(completion());
  expect(await jsonOf(cli(`ledger export ${/--after \S+/.exec(stderr)[0]}`))).toEqual(later);
});

test('an export that is cut short fails, and leaves no file', async () => {
  const broken = await listen((_, response) => response.write('{"id":1}\n', () => response.destroy()));
  const cwd = folder();
  const said = await failureOf(iop('ledger export --output all.jsonl', { cwd, ...against({ url: broken.origin }) }));
  expect(said).toContain('did not finish');
  expect(readdirSync(cwd)).toEqual([]);
  await broken.stop();
});

test('tail prints only what ends after it starts', async () => {
  const tail = cli('ledger tail --key test --json');
  await tail.prints('stderr', 'Following');
  const record = await call(completion());
  await tail.prints('stdout', '\n');
  expect(JSON.parse(tail.seen.stdout)).toEqual(record);
});

test('tail waits out a restart, and misses nothing', async () => {
  const stateDir = folder();
  const before = await startGateway({ stateDir, catalog: catalogFor(provider) });
  const tail = iop('ledger tail', against(before));
  await tail.prints('stderr', 'Following');
  await before.stop();
  await tail.prints('stderr', 'Trying again');
  const after = await startGateway({ stateDir, port: Number(new URL(before.url).port), key: before.key });
  await tail.prints('stdout', (await after.chat('m')).headers['x-iop-request-id']);
  expect(tail.seen.stdout).toMatch(/^\S+ {2}200 ok .* m via p {2}key test/);
  await after.stop();
});

test('capture starts, shows, exports and purges', async () => {
  expect(await failureOf(cli('capture start'), 2)).toContain('--key or --model');
  expect((await cli('capture start --key test --for 10m')).stdout).toContain('of the key test until');
  await call(completion('a whole reply'));
  await expect.poll(async () => (await gateway.admin.call('getCapture')).captured).toBe(1);
  expect((await cli('capture status')).stdout).toContain('1 request held');
  expect((await cli('capture export')).stdout).toContain('a whole reply');
  expect(await jsonOf(cli('capture stop --purge --json'))).toMatchObject({ rule: null, captured: 0 });
});
