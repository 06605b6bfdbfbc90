import { once } from 'node:events';
import http from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { pour } from '../runners/support.ts';
import { until } from '../support/http.ts';
import { beginStream, chunk, DONE, USAGE } from '../support/provider.ts';
import { servedBy, startPool, times, untilHeld } from './support.ts';

const MIB = 1024 * 1024;
const models = { m: { targets: [{ provider: 'silent' }] }, other: { targets: [{ provider: 'well' }] } };

function startRequest({ gateway }, headers = {}) {
  const options = { method: 'POST', agent: false, headers: { authorization: `Bearer ${gateway.key}`, ...headers } };
  const request = http.request(`${gateway.url}/v1/chat/completions`, options).on('error', () => {});
  onTestFinished(() => request.destroy());
  return request;
}

async function expectRoomForOthers(pool) {
  const key = await pool.gateway.newKey('bystander');
  for (const bytes of [100, 70_000, MIB]) {
    expect(servedBy(await pool.ask('x'.repeat(bytes), { key, model: 'other' }))).toBe('well');
  }
}

test("one key's uploads leave room for the others' prompts", async () => {
  const pool = await startPool({ silent: {}, well: {} }, { models, front: false });
  for (const megabytes of [20, 20, 4, 4]) {
    const upload = startRequest(pool, { 'content-length': megabytes * MIB });
    upload.write(Buffer.alloc((megabytes - 1) * MIB, ' '));
    await Promise.race(['drain', 'response', 'close'].map((event) => once(upload, event).catch(() => {})));
  }
  await expectRoomForOthers(pool);
});

test.each([1, 13])(
  'the prompts of %i keys at a silent provider leave room for other providers and other keys',
  async (keyCount) => {
    const pool = await startPool({ silent: {}, well: {} }, { models });
    const keys = await Promise.all(times(keyCount, (index) => pool.gateway.newKey(`key ${index}`)));
    pool.silent.hold();
    const refusals = [];
    for (let sent = 1; sent <= 130; sent++) {
      void pool.ask('x'.repeat(400_000), { key: keys[sent % keyCount] }).then((reply) => refusals.push(reply));
      await until('it to be held or refused', () => pool.silent.held.length + refusals.length === sent);
    }
    expect(refusals.at(-1).json().error).toMatchObject({ code: 'overloaded' });
    await expectRoomForOthers(pool);

    const key = await pool.gateway.newKey('latecomer');
    const held = pool.silent.held.length;
    for (const bytes of [400_000, 70_000]) void pool.ask('x'.repeat(bytes), { key });
    await untilHeld(pool.silent, held + 2);
  },
);

/** Opens a stream and reads none of it, while the provider sends up to 100 MB as fast as it is taken. */
async function stall(pool, member) {
  const flows = [];
  const piece = chunk({ content: 'a' }, null, { padding: 'x'.repeat(10_000) });
  member.server.reply = async (response) => {
    const flow = pour(beginStream(response), piece, 10_000);
    flows.push(flow);
    await flow.done;
    response.end(chunk({}, 'stop', { usage: USAGE }) + DONE);
  };
  const request = startRequest(pool).end(JSON.stringify({ model: 'm', stream: true, messages: [] }));
  const [response] = await once(request, 'response');
  response.on('error', () => {});
  return { response, flow: flows[0] };
}

test.each([
  ['piped', 'server'],
  ['copied', 'tunnel'],
])('a %s stream that its caller stops reading is cut as cancelled, and frees its slot', async (_, type) => {
  const pool = await startPool({ only: { type, slots: 1, idle_timeout_s: 1 } }, { front: false });
  const { response } = await stall(pool, pool.only);
  expect(await pool.gateway.recordOf(response)).toMatchObject({
    outcome: 'cancelled',
    error: { code: 'cancelled', message: expect.stringContaining('stopped reading') },
  });
  await until('the provider to be stopped', () => pool.only.server.seen[0].closed);
  pool.only.serve();
  expect([servedBy(await pool.ask()), (await pool.status('only')).up]).toEqual(['only', true]);

  await new Promise((closed) => response.on('close', closed).resume());
  expect(response.complete).toBe(false);
});

test('stalled callers hold their streams back, and lose nothing when they read on', { timeout: 90_000 }, async () => {
  const pool = await startPool({ only: {} }, { front: false });
  const streams = [];
  while (streams.length < 4) streams.push(await stall(pool, pool.only));
  // The sockets on the way hold some megabytes.
  for (const { flow } of streams) expect(await flow.stalledAtBytes()).toBeLessThan(33e6);

  const [{ response }] = streams;
  await once(response.resume(), 'end');
  expect(await pool.gateway.recordOf(response)).toMatchObject({
    outcome: 'ok',
    usage: { output_tokens: { value: 3 } },
  });
});

test('a caller who reads slowly is not cut', async () => {
  const pool = await startPool({ only: { idle_timeout_s: 1.5 } }, { front: false });
  const { response } = await stall(pool, pool.only);
  let allowed = 0;
  const pace = setInterval(() => {
    allowed = 2 * MIB;
    response.resume();
  }, 100);
  onTestFinished(() => clearInterval(pace));
  response.on('data', ({ length }) => {
    allowed -= length;
    if (allowed < 0) response.pause();
  });
  await once(response, 'close');
  expect([response.complete, (await pool.gateway.recordOf(response)).outcome]).toEqual([true, 'ok']);
});

test("one key's large runs fail when they pass its share, and other keys' do not", async () => {
  const pool = await startPool({ office: { type: 'runner' } });
  const calls = [];
  pool.office.ollama.answer = (call) => {
    calls.push(call);
    for (let megabytes = 0; megabytes < 15; megabytes++) call.say('x'.repeat(MIB));
  };
  const replies = times(3, () => pool.ask());
  expect((await Promise.race(replies)).json().error.code).toBe('overloaded');
  pool.office.ollama.answer = (call) => call.finish('y'.repeat(2 * MIB));
  expect((await pool.ask('hi', { key: await pool.gateway.newKey('bystander') })).status).toBe(200);
  for (const call of calls) call.finish();
  expect((await Promise.all(replies)).map(({ status }) => status)).toContain(200);
});
