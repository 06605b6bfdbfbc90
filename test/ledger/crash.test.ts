import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { ownWorkerds } from '../../bench/rig/process.ts';
import { temporaryDir } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { idOf, jsonLines, MINUTE, startRig } from '../support/ledger.ts';
import { completion, replyEndlessly, replyJson } from '../support/provider.ts';

test('after kill -9 under load, every request that got a byte has one record, and none is charged twice', async () => {
  const stateDir = temporaryDir();
  const others = ownWorkerds();
  const before = await startRig({ stateDir });
  const [pid] = ownWorkerds().filter((each) => !others.includes(each));
  const keys = [before.key, await before.newKey('metered', { budget_tokens: 1e9 })];
  before.provider.reply = (response, request) =>
    request.text.includes('"stream"') ? replyEndlessly(response, request) : replyJson(completion())(response);

  let killed = false;
  const streaming = new Set();
  const streams = keys.map((key) => before.ask(key, { stream: true }, { onData: () => streaming.add(key) }));
  const replies = [];
  const callers = Array.from({ length: 24 }, async (_, caller) => {
    for (let i = 0; i < 2000 && !killed; i++) replies.push(await before.ask(keys[caller % 2]));
  });
  await until('the load to build', () => replies.length > 300 && streaming.size === 2);
  process.kill(pid, 'SIGKILL');
  killed = true;
  await Promise.all(callers);
  const cut = await Promise.all(streams);
  await before.stop();

  const after = await startRig({ stateDir, key: before.key });
  onTestFinished(() => after.stop().then(() => rmSync(stateDir, { recursive: true })));
  await after.advance(MINUTE);
  await after.alarm();
  const records = await jsonLines(await after.admin.call('exportRequests'));
  const byId = new Map(records.map((record) => [record.id, record]));
  expect(byId.size).toBe(records.length);
  expect(replies.filter((reply) => reply.status && !byId.has(idOf(reply)))).toEqual([]);
  expect(cut.map((reply) => byId.get(idOf(reply)).outcome)).toEqual(['abandoned', 'abandoned']);
  expect(await after.list({ outcome: 'running' })).toEqual([]);

  const count = (key, outcome) => records.filter((record) => record.key === key && record.outcome === outcome).length;
  expect((await after.keyInfo('test')).spent_tokens).toBe(10 * count('test', 'ok'));
  const [{ held }] = await after.query('SELECT max(held_tokens) AS held FROM records');
  expect(held).toBeGreaterThan(4096);
  expect(await after.keyInfo('metered')).toMatchObject({
    spent_tokens: 10 * count('metered', 'ok') + held * count('metered', 'abandoned'),
    reserved_tokens: 0,
    running: 0,
  });
}, 90_000);
