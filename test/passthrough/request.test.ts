import { describe, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { catalogFor, chunk, completion, DONE, replyStream } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  providers: 2,
  secrets: { P_KEY: 'provider-key-value\n' },
  catalog: (p, q) => ({
    providers: {
      p: { type: 'openai', url: `${p.url}/`, api_key_secret: 'P_KEY', paths: ['/v1/tokenize'] },
      q: { type: 'openai', url: q.url },
    },
    models: {
      m: { ...catalogFor(p).models.m, aliases: ['default', 'claude-*'] },
      other: { targets: [{ provider: 'q' }], aliases: ['claude-*-haiku*'] },
      pool: { targets: ['p', 'q'].map((provider) => ({ provider, model: 'served' })) },
    },
  }),
});

const oddlySpelled = (model) =>
  `\ufeff{ "temperature": 1.0,\r\n "seed":12345678901234567890, "mod\\u0065l" : "${model}", "chat_template_kwargs":{"enable_thinking":false},` +
  '"x":{"model":"inner","2":1,"1":[]},"messages":[{"role":"user","content":[{"type":"lidar","v":"\\u00e9 é\\/"}]}] }\n';

describe('the bytes arrive as sent, but for the model', () => {
  test.each([
    ...['chat/completions', 'responses', 'completions', 'embeddings', 'messages', 'messages/count_tokens', 'rerank'],
    ...['score', 'moderations', 'audio/speech', 'images/generations', 'tokenize'],
  ])('at %s', async (path) => {
    expect((await t.gateway.post(`${path}?beta=true`, oddlySpelled('m'))).status).toBe(200);
    expect(t.provider.seen).toMatchObject([{ url: `/v1/${path}?beta=true`, text: oddlySpelled('served') }]);
  });

  test('at a pool', async () => {
    await t.gateway.post('chat/completions', oddlySpelled('pool'));
    expect(t.providers.flatMap(({ seen }) => seen).map(({ text }) => text)).toEqual([oddlySpelled('served')]);
  });

  test('from a chunked upload', async () => {
    await t.gateway.post('chat/completions', oddlySpelled('m'), { headers: { 'transfer-encoding': 'chunked' } });
    expect(t.provider.seen[0].text).toBe(oddlySpelled('served'));
  });

  test.each(['audio/transcriptions', 'audio/translations', 'images/edits'])('in a form, at %s', async (path) => {
    const form = new FormData();
    form.set('file', new File([Uint8Array.from({ length: 70_000 }, (_, i) => i * 7)], 'a.wav'));
    form.set('model', 'default');
    const encoded = new Response(form);
    const headers = { 'content-type': encoded.headers.get('content-type') };
    const bytes = Buffer.from(await encoded.arrayBuffer());
    await t.gateway.post(path, bytes, { headers });
    expect(t.provider.seen[0].bytes.toString('latin1')).toBe(
      bytes.toString('latin1').replace('\r\ndefault\r\n', '\r\nserved\r\n'),
    );
    expect(t.provider.seen[0].headers).toMatchObject(headers);
  });

  test("in the SDK's own form", async () => {
    await t.gateway.openai.audio.transcriptions.create({ model: 'm', file: new File(['RIFF'], 'a.wav') });
    const { bytes, headers } = t.provider.seen[0];
    expect((await new Response(bytes, { headers }).formData()).get('model')).toBe('served');
  });
});

describe('only the model picks the route', () => {
  test.each([
    ['default', 'm'],
    ['claude-opus-9', 'm'],
    ['claude-3-haiku-latest', 'other'],
  ])('the alias %s leads to %s', async (alias, model) => {
    expect((await t.gateway.recordOf(await t.gateway.chat(alias))).model).toBe(model);
  });

  test('metadata and headers that look like selectors select nothing', async () => {
    const metadata = { response_mode: 'normalized', route: 'other', provider: 'q', passthrough: false };
    const reply = await t.gateway.chat('m', { metadata }, { headers: { 'x-iop-provider': 'q', 'x-model': 'other' } });
    expect(reply.json()).toEqual(completion());
    expect(JSON.parse(t.provider.seen[0].text).metadata).toEqual(metadata);
    expect(await t.gateway.recordOf(reply)).toMatchObject({ provider: 'p', path: 'passthrough', metadata: {} });
  });

  test.each([
    ['chat/completions', false],
    ['chat/completions', true],
    ['responses', false],
    ['responses', true],
  ])('%s with stream=%s is passed through, and makes no run', async (path, stream) => {
    if (stream) t.provider.reply = replyStream(chunk({ content: 'a' }, 'stop'), DONE);
    const record = await t.gateway.recordOf(await t.gateway.post(path, { model: 'm', stream }));
    expect(record).toMatchObject({ path: 'passthrough', run_id: null, stream, outcome: 'ok', served_model: 'served' });
  });
});

describe('metadata', () => {
  test('known keys are recorded, and the body is unchanged', async () => {
    const known = { workspace: 'w', task_id: '../t', principal: 'ana@example.com' };
    const body = (model) => JSON.stringify({ model, user: 'ignored', metadata: { ...known, extra: { a: 1 } } });
    const record = await t.gateway.recordOf(await t.gateway.post('chat/completions', body('m')));
    expect(record.metadata).toEqual(known);
    expect(t.provider.seen[0].text).toBe(body('served'));
  });

  test.each([['text'], [[1]], [null], [{ workspace: 7, principal: {} }]])(
    '%j is forwarded and ignored',
    async (metadata) => {
      expect((await t.gateway.recordOf(await t.gateway.chat('m', { metadata }))).metadata).toEqual({});
      expect(JSON.parse(t.provider.seen[0].text).metadata).toEqual(metadata);
    },
  );

  test("the principal falls back to the key's header, then to user", async () => {
    const key = await t.gateway.newKey('webui', { principal_header: 'X-User' });
    const principal = async (headers) =>
      (await t.gateway.recordOf(await t.gateway.chat('m', { user: 'body' }, { key, headers }))).metadata.principal;
    expect([await principal({ 'x-user': 'header' }), await principal({})]).toEqual(['header', 'body']);
  });
});

test("the provider gets the caller's headers with its own credentials in place of the caller's", async () => {
  const kept = { 'anthropic-beta': 'x', 'x-trace': '1', 'user-agent': 'agent/1' };
  const dropped = [
    'cookie',
    'x-api-key',
    'cf-access-client-id',
    'openai-organization',
    'openai-project',
    'x-hop',
    'te',
  ];
  const headers = {
    ...kept,
    ...Object.fromEntries(dropped.map((name) => [name, 'private'])),
    connection: 'close, X-Hop',
  };
  await t.gateway.chat('m', {}, { headers });
  expect(t.provider.seen[0].headers).toMatchObject({ ...kept, authorization: 'Bearer provider-key-value' });
  expect(JSON.stringify(t.provider.seen[0].headers)).not.toMatch(new RegExp(`private|${t.gateway.key}`));
});

test('paths that are not listed reach no provider', async () => {
  const replies = await Promise.all([
    t.gateway.post('load_lora_adapter', { model: 'm' }),
    t.gateway.post('tokenize', { model: 'other' }),
    t.gateway.post('chat/completions%2F..%2F..%2Fpause', { model: 'm' }),
    send(`${t.gateway.url}/v1/chat/completions`, { method: 'GET', headers: { 'x-api-key': t.gateway.key } }),
  ]);
  expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 405]);
  expect(t.providers.flatMap(({ seen }) => seen)).toEqual([]);
});
