import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { send, until } from '../support/http.ts';
import { HOUR, idOf, jsonLines, recordAt, startRig } from '../support/ledger.ts';

const READ_TOKEN = 'test-read-token-0123456789';

let rig;
beforeAll(async () => {
  rig = await startRig({ secrets: { IOP_READ_TOKEN: READ_TOKEN } });
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

const read = (path, method = 'GET', token = READ_TOKEN) =>
  send(rig.url + path, { method, headers: { authorization: `Bearer ${token}` } });

test('an open request is listed and counted against its provider, but not exported', async () => {
  const release = rig.hold();
  const pending = rig.chat('m', { metadata: { task_id: 'open' } });
  await expect.poll(() => rig.list({ task_id: 'open' })).toMatchObject([{ outcome: 'running', ended_at: null }]);
  const drain = () => rig.admin.call('drainProvider', { params: { name: 'p' } });
  expect(await drain()).toMatchObject({ drained: true, running: 1 });
  expect(await jsonLines(await rig.admin.call('exportRequests', { query: { task_id: 'open' } }))).toEqual([]);
  release();
  await rig.recordOf(await pending);
  expect(await drain()).toMatchObject({ running: 0 });
  await rig.evict();
  expect((await rig.chat('m')).status).toBe(503);
  await rig.admin.call('resumeProvider', { params: { name: 'p' } });
  expect((await rig.chat('m')).status).toBe(200);
});

test('an export goes on from the cursor of the last, late records included', async () => {
  const first = await rig.admin.call('exportRequests', { query: { key: 'late' } });
  await first.text();
  const late = recordAt(rig.now() - HOUR, { key: 'late' });
  await rig.settle([late]);
  const query = { key: 'late', after: first.headers.get('x-iop-cursor') };
  expect(await jsonLines(await rig.admin.call('exportRequests', { query }))).toEqual([late]);
});

test("in CSV a caller's text stays text, and an unknown count is empty", async () => {
  const metadata = { workspace: '=HYPERLINK("x")', task_id: 'a,b\nc', principal: ' @sum' };
  await rig.settle([recordAt(rig.now(), { key: 'csv', metadata })]);
  const response = await rig.admin.call('exportRequests', { query: { key: 'csv', format: 'csv' } });
  const [header, line, end] = (await response.text()).split('\r\n');
  expect(header).toContain(',workspace,task_id,principal,input_tokens,input_tokens_source,');
  expect(line).toContain(`,"'=HYPERLINK(""x"")","a,b\nc",' @sum,7,provider_reported,`);
  expect(line).toContain(',10,provider_reported,,unavailable,');
  expect(end).toBe('');
  const usage = await rig.admin.call('exportUsage', { query: { key: 'csv', by: 'workspace, team' } });
  expect(await usage.text()).toMatch(/^workspace,team,requests,errors,.*\r\n"'=HYPERLINK\(""x""\)",,1,0,7,0,3,0,/);
});

test('series give first-byte quantiles to within a tenth', async () => {
  await rig.advance(2 * HOUR);
  const timed = (ms) => recordAt(rig.now(), { timing: { queue_ms: 0, first_byte_ms: ms, total_ms: ms } });
  await rig.settle(Array.from({ length: 100 }, (_, i) => timed(10 * (i + 1))));
  const { total, points } = await rig.admin.call('getSeries', { query: { window: '1h' } });
  expect(Math.abs(total.first_byte_p50_ms / 500 - 1)).toBeLessThan(0.1);
  expect(Math.abs(total.first_byte_p95_ms / 950 - 1)).toBeLessThan(0.1);
  expect(points[0]).toMatchObject({ requests: 0, first_byte_p50_ms: null });
});

test('metrics need a token, keep reported and estimated apart, and take no label from a caller', async () => {
  const key = await rig.newKey('scraped');
  await rig.recordOf(await rig.ask(key));
  await rig.recordOf(await rig.chat('made-up', {}, { key }));
  await rig.settle([recordAt(rig.now(), { model: 'a"b\\c' })]);
  expect((await read('/metrics', 'GET', key)).status).toBe(401);
  const { text } = await read('/metrics');
  const route = 'key="scraped",model="m",provider="p"';
  expect(text.split('\n')).toEqual(
    expect.arrayContaining([
      `iop_requests_total{${route},outcome="ok"} 1`,
      'iop_requests_total{key="scraped",model="",provider="",outcome="rejected"} 1',
      `iop_tokens_total{${route},type="input",source="provider_reported"} 7`,
      `iop_tokens_total{${route},type="input",source="estimated"} 0`,
      `iop_cost_usd_total{${route},source="provider_reported"} 0.013`,
      'iop_first_byte_seconds_bucket{model="a\\"b\\\\c",provider="p",le="0.032"} 0',
      'iop_first_byte_seconds_bucket{model="a\\"b\\\\c",provider="p",le="0.064"} 1',
      'iop_request_duration_seconds_sum{model="a\\"b\\\\c",provider="p"} 0.09',
      'iop_provider_up{provider="p"} 1',
    ]),
  );
  expect(text).not.toContain('made-up');
});

test('the read-only token reads the ledger, but changes no key and sees no capture', async () => {
  const status = async (...args) => (await read(...args)).status;
  for (const path of ['keys', 'requests', 'usage', 'export']) expect(await status(`/admin/v1/${path}`)).toBe(200);
  expect(await status('/admin/v1/keys/test', 'DELETE')).toBe(403);
  expect(await status('/admin/v1/capture/export')).toBe(403);
});

test('each request logs one line, without its text', async () => {
  const id = idOf(await rig.chat('m', { messages: [{ role: 'user', content: 'private words' }] }));
  await until('the log line', () => rig.logs.some((line) => line.includes(id)));
  expect(rig.logs.filter((line) => line.includes(id)).map((line) => JSON.parse(line))).toMatchObject([
    { event: 'request', id, key: 'test', model: 'm', provider: 'p', status: 200, outcome: 'ok', input_tokens: 7 },
  ]);
  expect(rig.logs.join()).not.toMatch(/private words|hello/);
});
