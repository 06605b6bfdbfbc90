import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { freePort, listen, until } from '../support/http.ts';
import { beginStream, chunk, completion, DONE, replyEndlessly, replyJson, startProvider } from '../support/provider.ts';
import { connectRunner, spawnRunner } from '../support/runner.ts';
import { codeOf, pour, untilTestEnds } from './support.ts';

const NAMES = ['m', 'down', 'absent', 'spare'];
let gateway;
let provider;
let runner;

const tunnelTo = (name, url) => ({ providers: [name], config: { tunnels: { [name]: { url } } } });

beforeAll(async () => {
  provider = await startProvider();
  gateway = await startGateway({
    secrets: { GPU_KEY: 'engine-key' },
    catalog: {
      providers: Object.fromEntries(
        NAMES.map((name) => [name, { type: 'openai', via: 'runner', api_key_secret: 'GPU_KEY' }]),
      ),
      models: {
        ...Object.fromEntries(NAMES.map((name) => [name, { targets: [{ provider: name, model: 'served' }] }])),
        pool: { targets: ['absent', 'down', 'm'].map((name, priority) => ({ provider: name, priority })) },
      },
    },
  });
  const tunnels = { m: { url: `${provider.url}/` }, down: { url: `http://127.0.0.1:${await freePort()}/v1` } };
  runner = await connectRunner(gateway, { providers: ['m', 'down'], config: { tunnels } });
});
afterAll(() => Promise.all([runner.stop(), gateway.stop(), provider.stop()]));
beforeEach(() => {
  provider.reset();
});

test("the provider gets the caller's bytes and headers, and the runner adds none", async () => {
  const body = (model) => `{ "seed": 9007199254740993,\n"model" : "${model}", "t": 1.0, "s": "\\u00e9 é" }`;
  await gateway.post('chat/completions?api-version=1', body('m'), { headers: { 'x-trace': 'abc' } });
  const [{ url, text, headers }] = provider.seen;
  expect([url, text]).toEqual(['/v1/chat/completions?api-version=1', body('served')]);
  expect(headers).toMatchObject({ 'x-trace': 'abc', authorization: 'Bearer engine-key' });
  for (const name of ['user-agent', 'accept', 'transfer-encoding']) expect(headers).not.toHaveProperty(name);
});

test("the caller gets the provider's status, headers and body", async () => {
  const utf8Value = Buffer.from('é한').toString('latin1');
  provider.reply = (response) =>
    response.writeHead(422, { 'x-engine': utf8Value }).end(Buffer.from('{"detail": "no such field"}'));
  const reply = await gateway.chat('m');
  expect([reply.status, reply.text]).toEqual([422, '{"detail": "no such field"}']);
  expect(reply.headers['x-engine']).toBe(utf8Value);
  expect((await gateway.recordOf(reply)).outcome).toBe('provider_error');
});

test('a reply that the provider compressed unasked stays as it was sent', async () => {
  const bytes = gzipSync(JSON.stringify(completion()));
  provider.reply = (response) =>
    response.writeHead(200, { 'content-type': 'application/json', 'content-encoding': 'gzip' }).end(bytes);
  const reply = await gateway.chat('m');
  expect([reply.headers['content-encoding'], reply.bytes]).toEqual(['gzip', bytes]);
});

test('each chunk reaches the caller before the next is sent', async () => {
  const parts = [...Array.from({ length: 30 }, (_, i) => chunk({ content: `word ${i}` })), chunk({}, 'stop'), DONE];
  let sent = '';
  const sendNext = (response) => {
    const part = parts.shift();
    sent += part ?? '';
    return parts.length ? response.write(part) : response.end(part);
  };
  let onData;
  provider.reply = (response) => {
    onData = (text) => text === sent && parts.length && sendNext(response);
    sendNext(beginStream(response));
  };
  const reply = await gateway.chat('m', { stream: true }, { onData: (text) => onData(text) });
  expect([reply.text, reply.complete, parts]).toEqual([sent, true, []]);
  expect((await gateway.recordOf(reply)).outcome).toBe('ok');
});

test.each([
  ['a stream', { 'content-type': 'text/event-stream' }],
  ['a reply of known length', { 'content-type': 'application/json', 'content-length': 5000 }],
])('%s that the provider cuts reaches the caller cut', async (_, headers) => {
  let cut;
  provider.reply = (response) => {
    cut = () => response.destroy();
    response.writeHead(200, headers).write(chunk({ content: 'a' }));
  };
  const reply = await gateway.chat('m', {}, { onData: () => cut() });
  expect([reply.text, reply.complete]).toEqual([chunk({ content: 'a' }), false]);
  expect((await gateway.recordOf(reply)).outcome).toBe('truncated');
});

test('a runner killed mid-reply leaves the reply cut', async () => {
  const spare = untilTestEnds(gateway, await spawnRunner(gateway, tunnelTo('spare', provider.url)));
  provider.reply = replyEndlessly;
  const reply = await gateway.chat('spare', { stream: true }, { onData: () => spare.stop() });
  expect([reply.status, reply.complete]).toEqual([200, false]);
  expect((await gateway.recordOf(reply)).outcome).toBe('truncated');
});

test('a caller who leaves stops the provider', async () => {
  provider.reply = replyEndlessly;
  const reply = await gateway.chat('m', { stream: true }, { onData: (_, hangUp) => hangUp() });
  await expect.poll(() => provider.seen[0].closed).toBe(true);
  expect((await gateway.recordOf(reply)).outcome).toBe('cancelled');
});

test('an error names the hop that failed and no address, and a pool fails over', async () => {
  expect(codeOf(await gateway.chat('absent'))).toEqual([503, 'no_runner']);
  const refused = await gateway.chat('down');
  expect(codeOf(refused)).toEqual([502, 'provider_unreachable']);
  expect(refused.text).toContain('ECONNREFUSED');
  expect(refused.text).not.toContain('127.0.0.1');
  expect((await gateway.chat('pool')).status).toBe(200);
});

test.each([
  ['not HTTP', 'SSH-2.0-OpenSSH\r\n'],
  ['a switch of protocol', 'HTTP/1.1 101 Switching\r\nconnection: upgrade\r\nupgrade: x\r\n\r\n'],
  ['a status that HTTP does not have', 'HTTP/1.1 999 Odd\r\ncontent-length: 0\r\n\r\n'],
  ['nothing', ''],
])('a provider that answers with %s fails that request alone', async (_, bytes) => {
  provider.reply = ({ socket }) => socket.end(bytes);
  expect(codeOf(await gateway.chat('m'))).toEqual([502, 'provider_unreachable']);
  provider.reset();
  expect((await gateway.chat('m')).status).toBe(200);
  expect(runner.logs.filter((line) => line.startsWith('not connected'))).toEqual([]);
});

test("the provider's model list is read through the tunnel", async () => {
  const { providers } = await gateway.admin.call('getStatus');
  const up = Object.fromEntries(providers.map(({ name, up }) => [name, up]));
  expect(up).toMatchObject({ m: true, down: false, absent: false });
});

const largeBody = (model) => JSON.stringify({ model, input: randomBytes(17 * 1024 * 1024).toString('base64') });

test('a body of almost 24 MiB arrives whole', async () => {
  const body = largeBody('m');
  expect((await gateway.post('embeddings', body)).status).toBe(200);
  expect(provider.seen[0].text === body.replace('"m"', '"served"')).toBe(true);
});

test('a refusal that comes before the body has been read is relayed', async () => {
  const hasty = await listen((_, response) => replyJson({ error: 'too large' }, 413)(response));
  onTestFinished(hasty.stop);
  untilTestEnds(gateway, await connectRunner(gateway, tunnelTo('spare', `${hasty.origin}/v1`)));
  const reply = await gateway.post('embeddings', largeBody('spare'));
  expect([reply.status, reply.json()]).toEqual([413, { error: 'too large' }]);
});

test.each([
  [200, 'audio/wav'],
  [60, 'text/event-stream'],
])(
  '%i MB of %s goes no faster than the caller reads it, and arrives whole',
  { timeout: 90_000 },
  async (megabytes, type) => {
    const piece = Buffer.from(`: ${randomBytes(49_998).toString('hex')}\n\n`);
    const expected = createHash('sha1');
    for (let i = 0; i < megabytes * 10; i++) expected.update(piece);
    let flow;
    provider.reply = async (response) => {
      flow = pour(response.writeHead(200, { 'content-type': type }), piece, megabytes * 10);
      await flow.done;
      response.end();
    };
    const request = http.request(`${gateway.url}/v1/audio/speech`, {
      method: 'POST',
      headers: { authorization: `Bearer ${gateway.key}`, 'content-type': 'application/json' },
    });
    const [response] = await once(request.end('{"model":"m","input":"hi"}'), 'response');
    expect(await (await until('the reply to begin', () => flow)).stalledAtBytes()).toBeLessThan(40e6);
    expect((await gateway.chat('down')).text).toContain('ECONNREFUSED');

    const received = createHash('sha1');
    for await (const bytes of response) received.update(bytes);
    expect(received.digest('hex')).toBe(expected.digest('hex'));
  },
);
