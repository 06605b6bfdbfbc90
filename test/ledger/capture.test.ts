import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { filesHolding } from '../support/disk.ts';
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

/** Captures a short exchange and one that spans many pages. Previews keep only the start, so the mark is at the end. */
async function captureMarked(mark) {
  const before = (await status()).captured;
  for (const length of [400, 100_000]) {
    await rig.chat('m', { messages: [{ role: 'user', content: `${'so '.repeat(length / 3)}${mark}` }] });
  }
  await expect.poll(status).toMatchObject({ captured: before + 2 });
  expect(onDisk(mark)).not.toEqual([]);
}
const onDisk = (mark) => filesHolding(rig.stateDir, mark);

test('a purge leaves no byte of a body in the state folder, and capturing works after it', async () => {
  for (const mark of ['first-purged', 'second-purged']) {
    await start({ model: 'm' });
    await captureMarked(mark);
    expect(await rig.admin.call('stopCapture', { query: { purge: 'true' } })).toMatchObject({ captured: 0, bytes: 0 });
    expect(onDisk(mark)).toEqual([]);
  }
});

test('a purge takes the exchanges that are still being written', async () => {
  await start({ key: 'test' });
  const adds = Array.from({ length: 30 }, () => rig.call('addCapture', exchange('in-flight '.repeat(20_000))));
  await adds[0];
  await Promise.all([rig.admin.call('stopCapture', { query: { purge: 'true' } }), ...adds]);
  expect(onDisk('in-flight')).toEqual([]);
});

test('a capture ends at its time, and each hour of it leaves the disk a day later', async () => {
  await start({ model: 'm', duration_s: 3 * 3600 });
  await captureMarked('early-words');
  await rig.advance(2 * HOUR);
  await captureMarked('later-words');
  await rig.advance(HOUR);
  await rig.recordOf(await rig.chat('m'));
  expect(await status()).toMatchObject({ rule: null, captured: 4 });
  expect(await captured()).toHaveLength(4);

  await rig.advance(DAY - 3 * HOUR);
  await rig.alarm();
  expect(onDisk('early-words')).toEqual([]);
  expect((await captured()).map(({ request }) => request.includes('later-words'))).toEqual([true, true]);
  await rig.advance(2 * HOUR);
  await rig.alarm();
  expect(onDisk('later-words')).toEqual([]);
});

test('an exchange that is sent twice is kept and counted once', async () => {
  await start({ key: 'test' });
  const twice = exchange('hello');
  await Promise.all([rig.call('addCapture', twice), rig.call('addCapture', twice)]);
  expect(await captured()).toHaveLength(1);
  expect((await status()).captured).toBe(1);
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
