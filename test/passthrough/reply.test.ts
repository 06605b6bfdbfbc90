import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { sleep, until } from '../support/http.ts';
import {
  beginStream,
  chunk,
  completion,
  DONE,
  data,
  replyEndlessly,
  replyJson,
  replyStream,
} from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  catalog: ({ url }) => ({
    providers: {
      p: { type: 'openai', url },
      hasty: { type: 'openai', url, first_byte_timeout_s: 0.5, idle_timeout_s: 1, max_concurrency: 1 },
    },
    models: {
      m: { targets: [{ provider: 'p', model: 'served' }] },
      echoed: { targets: [{ provider: 'p', model: 'served' }], aliases: ['asked'], echo: 'alias' },
      hasty: { targets: [{ provider: 'hasty' }] },
    },
  }),
});

const stream = (model, options) => t.gateway.chat(model, { stream: true }, options);

describe('the reply is kept', () => {
  test.each([200, 400, 401, 429, 500, 503])('with status %i, after one attempt', async (status) => {
    const body = '{ "object":"error", "message":"no such field: foo", "ms":1.50 }';
    t.provider.reply = replyJson(body, status, { 'retry-after': '3', 'x-request-id': 'theirs' });
    const reply = await t.gateway.chat('m', { foo: 1 });
    expect(reply).toMatchObject({ status, text: body, headers: { 'retry-after': '3', 'x-request-id': 'theirs' } });
    expect(t.provider.seen).toHaveLength(1);
    expect((await t.gateway.recordOf(reply)).error.message).toBe('no such field: foo');
  });

  test('with comments, odd lines and characters split across reads', async () => {
    const bytes = Buffer.from(
      `: ping\r\n\r\n${chunk({ content: '한🌍' })}garbage\n\ndata: {oops\n\n${chunk({}, 'stop')}${DONE}`,
    );
    const cut = bytes.indexOf('한') + 1;
    t.provider.reply = replyStream(bytes.subarray(0, cut), bytes.subarray(cut, cut + 4), bytes.subarray(cut + 4));
    const reply = await stream('m');
    expect(reply).toMatchObject({ bytes, complete: true });
    const record = await t.gateway.recordOf(reply);
    expect(record).toMatchObject({ outcome: 'ok', preview: { response: '«3 hangul+emoji»' } });
    expect(record.parse_errors).toMatchObject([
      { verdict: 'not_an_event' },
      { verdict: 'invalid_json', length: 5, preview: '{«4 latin»' },
    ]);
  });

  test('when it is binary, with its length', async () => {
    const audio = randomBytes(1_000_000);
    t.provider.reply = (response) =>
      response.writeHead(200, { 'content-type': 'audio/wav', 'content-length': audio.length }).end(audio);
    const reply = await t.gateway.post('audio/speech', { model: 'm', input: 'hello' });
    expect(reply.bytes.equals(audio)).toBe(true);
    expect(reply.headers['content-length']).toBe('1000000');
  });

  test.each([200, 204])('when it is empty, with status %i', async (status) => {
    t.provider.reply = (response) => response.writeHead(status).end();
    expect(await t.gateway.chat('m')).toMatchObject({ status, text: '', complete: true });
  });

  test('when the provider compresses it unasked', async () => {
    const body = gzipSync(JSON.stringify(completion()));
    const headers = { 'content-type': 'application/json', 'content-encoding': 'gzip', 'content-length': body.length };
    t.provider.reply = (response) => response.writeHead(200, headers).end(body);
    const { data: reply, response } = await t.gateway.openai.chat.completions
      .create({ model: 'm', messages: [] })
      .withResponse();
    expect(reply).toEqual(completion());
    expect((await t.gateway.recordOf(response)).usage.total_tokens.value).toBe(10);
  });

  test('when it is a redirect, which is not followed', async () => {
    t.provider.reply = (response) => response.writeHead(307, { location: `${t.provider.url}/elsewhere` }).end();
    expect((await t.gateway.chat('m')).status).toBe(307);
    expect(t.provider.seen).toHaveLength(1);
  });

  test("but for headers that are not the provider's to set, and it cannot run as a page", async () => {
    const unwanted = { 'set-cookie': 'a=b', 'cf-ray': '1', 'x-iop-note': 'x', 'access-control-allow-origin': '*' };
    t.provider.reply = replyJson('<script></script>', 200, { ...unwanted, 'content-type': 'text/html' });
    const { headers } = await t.gateway.chat('m');
    expect(Object.keys(unwanted).filter((name) => name in headers)).toEqual([]);
    expect(headers['content-security-policy']).toMatch(/^sandbox/);
  });
});

test.each([
  ['m', 'text/event-stream'],
  ['m', 'application/json'],
  ['echoed', 'text/event-stream'],
])('each chunk arrives before the next is sent (%s, %s)', async (model, type) => {
  let received = '';
  t.provider.reply = async (response) => {
    response.writeHead(200, { 'content-type': type });
    for (let i = 0; i < 100; i++) {
      response.write(chunk({ content: `word${i}.` }));
      await until(`word ${i}`, () => received.includes(`word${i}.`));
    }
    response.end();
  };
  const onData = (text) => {
    received = text;
  };
  expect((await stream(model, { onData })).complete).toBe(true);
});

describe('a reply that does not finish', () => {
  test.each([
    ['m', { 'content-type': 'text/event-stream' }],
    ['echoed', { 'content-type': 'text/event-stream' }],
    ['m', { 'content-type': 'application/json' }],
    ['m', { 'content-type': 'application/json', 'content-length': 5000 }],
  ])('reaches the caller broken when the connection breaks (%s, %j)', async (model, headers) => {
    let provider;
    t.provider.reply = (response) => {
      provider = response.writeHead(200, headers);
      response.write(chunk({ content: 'partial' }));
    };
    const reply = await stream(model, { onData: () => provider.destroy() });
    expect(reply).toMatchObject({ status: 200, complete: false, text: expect.stringContaining('partial') });
    expect((await t.gateway.recordOf(reply)).outcome).toBe('truncated');
  });

  test('gains no finish when the provider just closes', async () => {
    const parts = [chunk({ content: 'a' }), chunk({ content: 'b' })];
    t.provider.reply = replyStream(...parts);
    const reply = await stream('m');
    expect(reply.text).toBe(parts.join(''));
    expect(await t.gateway.recordOf(reply)).toMatchObject({ outcome: 'truncated', finish_reason: null });
  });

  test('is recorded as truncated when its JSON stops halfway', async () => {
    t.provider.reply = replyJson('{"choices":[{"message":');
    expect((await t.gateway.recordOf(await t.gateway.chat('m'))).outcome).toBe('truncated');
  });

  test('keeps an error frame, and is recorded as a provider error', async () => {
    const parts = [chunk({ content: 'a' }), data({ error: { message: 'out of memory', type: 'server_error' } }), DONE];
    t.provider.reply = replyStream(...parts);
    const reply = await stream('m');
    expect(reply.text).toBe(parts.join(''));
    expect(await t.gateway.recordOf(reply)).toMatchObject({
      status: 200,
      outcome: 'provider_error',
      error: { message: 'out of memory' },
    });
  });

  test.each(['m', 'echoed'])(
    'stops the provider when the caller leaves, and counts the tokens so far (%s)',
    async (model) => {
      t.provider.reply = replyEndlessly;
      const reply = await stream(model, { onData: (text, hangUp) => text.split('tick').length > 10 && hangUp() });
      await until('the provider to be stopped', () => t.provider.seen[0].closed);
      const { outcome, usage } = await t.gateway.recordOf(reply);
      expect([outcome, usage.input_tokens.source, usage.output_tokens.source]).toEqual([
        'cancelled',
        'estimated',
        'estimated',
      ]);
      expect(usage.output_tokens.value).toBeGreaterThanOrEqual(10);
    },
  );
});

describe('timeouts', () => {
  test('a provider that hangs times out, holds up no other, and frees its slot', async () => {
    t.provider.reply = (response, { text }) => text.includes('"hang"') || replyJson(completion())(response);
    const hanging = t.gateway.chat('hasty', { user: 'hang' });
    await until('the call', () => t.provider.seen.length);
    expect((await t.gateway.chat('m')).status).toBe(200);
    const reply = await hanging;
    expect([reply.status, reply.json().error.code]).toEqual([504, 'provider_timeout']);
    await until('the hung call to be closed', () => t.provider.seen[0].closed);
    expect((await t.gateway.chat('hasty')).status).toBe(200);
  });

  test('a long prefill completes under the default timeouts', async () => {
    t.provider.reply = (response) => sleep(1500).then(() => replyStream(chunk({ content: 'a' }, 'stop'))(response));
    const record = await t.gateway.recordOf(await stream('m'));
    expect(record.outcome).toBe('ok');
    expect(record.timing.first_byte_ms).toBeGreaterThanOrEqual(1400);
  });

  test('a stream that stalls is broken off', async () => {
    t.provider.reply = (response) => beginStream(response).write(chunk({ content: 'a' }));
    const reply = await stream('hasty');
    expect(reply.complete).toBe(false);
    expect(await t.gateway.recordOf(reply)).toMatchObject({
      outcome: 'truncated',
      error: { code: 'provider_timeout' },
    });
  });

  test('a stream that keeps going outlasts the idle timeout', async () => {
    t.provider.reply = async (response) => {
      beginStream(response);
      for (let i = 0; i < 25; i++, await sleep(100)) response.write(chunk({ content: 'a' }));
      response.end(chunk({}, 'stop'));
    };
    expect((await stream('hasty')).complete).toBe(true);
  });
});

test('echo puts the name asked for in a Chat reply, and changes nothing else', async () => {
  const body = (model) =>
    `{"choices":[{"message":{"content":"\\"model\\":\\"served\\""}}], "model": "${model}","ms":1.50}`;
  t.provider.reply = replyJson(body('served'));
  expect((await t.gateway.chat('asked')).text).toBe(body('asked'));
  expect((await t.gateway.post('completions', { model: 'asked' })).text).toBe(body('served'));

  t.provider.reply = replyStream(`data: ${body('served')}\n\n`, DONE);
  expect((await stream('asked')).text).toBe(`data: ${body('asked')}\n\n${DONE}`);
});
