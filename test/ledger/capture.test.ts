import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { DAY, HOUR, idOf, jsonLines, recordAt, startRig } from '../support/ledger.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig.stop());
afterEach(() => rig.admin.call('stopCapture', { query: { purge: 'true' } }));

const start = (body) => rig.admin.call('startCapture', { body: { duration_s: 3600, ...body } });
const status = () => rig.admin.call('getCapture');
const captured = async () => jsonLines(await rig.admin.call('exportCapture'));
const exchange = (request = '') => ({
  id: recordAt(rig.now()).id,
  key: 'test',
  model: 'm',
  request,
  response: '',
  truncated: false,
});

test('a capture keeps the raw bodies of its key and model only, and no header', async () => {
  const other = await rig.newKey('other');
  await rig.chat('m');
  await start({ key: 'test', model: 'm' });
  await rig.ask(other);
  await rig.chat('free');
  const body = '{ "model": "m", "messages": [] }';
  const reply = await rig.post('chat/completions', body);
  await expect.poll(captured).toMatchObject([{ id: idOf(reply), request: body, response: reply.text }]);
  expect(JSON.stringify(await captured())).not.toContain(rig.key);
});

test('a capture ends at its time, and what it kept is deleted a day later', async () => {
  await start({ model: 'm' });
  await rig.chat('m');
  await expect.poll(status).toMatchObject({ rule: { model: 'm' }, captured: 1 });
  await rig.advance(HOUR);
  await rig.recordOf(await rig.chat('m'));
  expect(await status()).toMatchObject({ rule: null, captured: 1 });
  await rig.advance(DAY);
  await rig.alarm();
  expect(await rig.query('SELECT id FROM captures')).toEqual([]);
});

test('nothing is kept after a stop, even from an isolate that has not heard of it', async () => {
  await start({ key: 'test' });
  await rig.admin.call('stopCapture');
  await rig.call('addCapture', exchange());
  expect(await captured()).toEqual([]);
});

test('a capture stops itself when the store is full', async () => {
  await start({ key: 'test' });
  for (let i = 0; i < 100 && (await status()).rule; i++) await rig.call('addCapture', exchange('x'.repeat(2_500_000)));
  const { rule, bytes, captured: count } = await status();
  expect(rule).toBeNull();
  expect(bytes).toBeLessThanOrEqual(64 * 2 ** 20);
  expect((await captured()).map(({ truncated }) => truncated)).toEqual(Array(count).fill(true));
  await expect(start({ key: 'test' })).rejects.toMatchObject({ status: 409 });
});

test('a capture that cannot be written is dropped, while its record is retried', async () => {
  await start({ key: 'test' });
  await rig.recordOf(await rig.chat('free'));
  await expect.poll(status).toMatchObject({ captured: 1 });
  await rig.fail('throws');
  const { addCapture } = (await rig.state()).calls;
  const reply = await rig.chat('m');
  await expect.poll(async () => (await rig.state()).calls.addCapture).toBe(addCapture + 1);
  await rig.fail(null);
  await rig.recordOf(reply);
  expect((await status()).captured).toBe(1);
});

test('a capture of a key or a model that does not exist is refused', async () => {
  await expect(start({ key: 'tset' })).rejects.toThrow('"tset"');
  await expect(start({ model: 'nope' })).rejects.toThrow('"nope"');
});
