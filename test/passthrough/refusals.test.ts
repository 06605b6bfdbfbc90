import { once } from 'node:events';
import http from 'node:http';
import { expect, test } from 'vitest';
import { startRuntime } from '../../src/cli/local/runtime.ts';
import { ADMIN_TOKEN, temporaryDir } from '../support/gateway.ts';
import { send, until } from '../support/http.ts';
import { completion, replyJson } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway();
const MIB = 1024 * 1024;
const bodyOf = (bytes) => `{"model":"m","input":"${'x'.repeat(bytes)}"}`;

test.each([
  ['an empty body', '', 400, 'invalid_json'],
  ['an array', '[]', 400, 'invalid_json'],
  ['cut JSON', '{"model":"m","messages":[{"role":', 400, 'invalid_json'],
  ['a raw newline in a string', '{"model":"m","input":"a\nb"}', 400, 'invalid_json'],
  ['a second document', '{"model":"m"}{"model":"x"}', 400, 'invalid_json'],
  ['deep nesting', `{"model":"m","a":${'['.repeat(100_000)}${']'.repeat(100_000)}}`, 400, 'invalid_json'],
  ['millions of values', `{"model":"m","a":[${'{},'.repeat(2_000_000)}{}]}`, 413, 'request_too_large'],
  ['a body past 24 MiB', bodyOf(24 * MIB), 413, 'request_too_large'],
  ['no model', '{"messages":[]}', 400, 'missing_model'],
  ['a model that is not text', '{"model":["m"]}', 400, 'missing_model'],
  ['two models', '{"model":"m","Model":"x"}', 400, 'ambiguous_model'],
  ['an unknown model', '{"model":"constructor"}', 404, 'model_not_found'],
])('%s is refused, recorded, and sent nowhere', async (_, body, status, code) => {
  const reply = await t.gateway.post('chat/completions', body);
  expect([reply.status, reply.json().error]).toMatchObject([status, { code, type: 'invalid_request_error' }]);
  expect(reply.headers['x-request-id']).toBe(reply.headers['x-iop-request-id']);
  expect(await t.gateway.recordOf(reply)).toMatchObject({
    status,
    outcome: 'rejected',
    error: { code },
    usage: { total_tokens: { value: null } },
  });
  expect(t.provider.seen).toEqual([]);
});

test('a chunked body past the limit is refused', async () => {
  const reply = await t.gateway.post('embeddings', bodyOf(24 * MIB), { headers: { 'transfer-encoding': 'chunked' } });
  expect(reply.status).toBe(413);
});

test('a model in the query, or in a body that claims to be a form, is ambiguous', async () => {
  const asForm = { headers: { 'content-type': 'application/x-www-form-urlencoded' } };
  const replies = [
    await t.gateway.post('chat/completions?a=1&mod%65l=x', { model: 'm' }),
    await t.gateway.post('chat/completions', { model: 'm', a: '&model=x&' }, asForm),
  ];
  expect(replies.map((reply) => reply.json().error.code)).toEqual(['ambiguous_model', 'ambiguous_model']);
  expect((await t.gateway.post('chat/completions', { model: 'm' }, asForm)).status).toBe(200);
});

test("Messages errors have Anthropic's shape", async () => {
  const call = t.gateway.anthropic.messages.create({ model: 'nope', max_tokens: 1, messages: [] });
  await expect(call).rejects.toMatchObject({
    status: 404,
    error: { type: 'error', error: { type: 'not_found_error' } },
  });
});

test.each(['', 'wrong', ADMIN_TOKEN])('the key "%s" is refused before the body is looked at', async (key) => {
  const reply = await t.gateway.post('chat/completions', 'not json', { key });
  expect([reply.status, reply.json().error.code]).toEqual([401, 'invalid_api_key']);
  expect(reply.headers['x-iop-request-id']).toMatch(/^req_/);
});

test('a caller key is not an admin token', async () => {
  const reply = await fetch(`${t.gateway.url}/admin/v1/catalog`, { headers: { 'x-api-key': t.gateway.key } });
  expect(reply.status).toBe(401);
});

test('large uploads past what an isolate can hold are turned away, and small calls are not', async () => {
  const held = [];
  t.provider.reply = (response, { bytes }) =>
    bytes.length > MIB ? held.push(response) : replyJson(completion())(response);
  const first = t.gateway.post('embeddings', bodyOf(21 * MIB));
  await until('the first upload', () => held.length);
  const second = await t.gateway.post('embeddings', bodyOf(21 * MIB));
  expect([second.status, second.json().error.code]).toEqual([503, 'overloaded']);
  expect((await t.gateway.chat('m')).status).toBe(200);

  t.provider.reset();
  t.provider.reply(held[0]);
  await first;
  expect((await t.gateway.post('embeddings', bodyOf(21 * MIB))).status).toBe(200);
});

test('an upload that is abandoned has a record, and frees its share of memory', async () => {
  const key = await t.gateway.newKey('leaver');
  await t.gateway.chat('m', {}, { key });
  const headers = { authorization: `Bearer ${key}`, 'content-length': 23 * MIB };
  const upload = http.request(`${t.gateway.url}/v1/embeddings`, { method: 'POST', headers }).on('error', () => {});
  upload.write(Buffer.alloc(20 * MIB, ' '));
  await once(upload, 'drain');
  upload.destroy();
  const query = { key: 'leaver', outcome: 'cancelled' };
  await expect.poll(async () => (await t.gateway.admin.call('listRequests', { query })).records).toHaveLength(1);
  expect((await t.gateway.post('embeddings', bodyOf(21 * MIB))).status).toBe(200);
});

test('with no admin token, nothing but the health check is served', async () => {
  const { url, stop } = await startRuntime({ port: 0, stateDir: temporaryDir(), secrets: {} });
  const paths = ['/v1/models', '/admin/v1/catalog', '/metrics', '/console', '/healthz'];
  const replies = await Promise.all(
    paths.map((path) => send(url + path, { method: 'GET', headers: { 'x-api-key': '' } })),
  );
  await stop();
  expect(replies.map(({ status }) => status)).toEqual([503, 503, 503, 503, 200]);
});
