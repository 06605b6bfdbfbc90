import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { completion, replyJson } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  providers: 2,
  catalog: (a, b) => ({
    providers: {
      a: { type: 'openai', url: a.url },
      b: { type: 'openai', url: b.url },
      sglang: { type: 'openai', url: a.url, engine: 'sglang' },
    },
    models: {
      m: { targets: [{ provider: 'a' }, { provider: 'b', priority: 1 }] },
      a: { targets: [{ provider: 'a' }] },
      sglang: { targets: [{ provider: 'sglang' }] },
    },
  }),
});

let made = 0;
let as;
beforeAll(async () => {
  as = { key: await t.gateway.newKey('stranger') };
});
// Each provider stores responses as vLLM does.
beforeEach(() => {
  for (const [home, provider] of t.providers.entries()) {
    provider.store = new Map();
    provider.reply = (response, { method, url, text }) => {
      if (!url.includes('/responses')) return replyJson(completion())(response);
      const found = provider.store.get(decodeURIComponent(url.split('/').at(-1)));
      if (method === 'GET') return replyJson(found ?? {}, found ? 200 : 404)(response);
      const { request_id: id = `resp_${++made}`, input, store } = JSON.parse(text);
      const result = { id, object: 'response', status: 'completed', output: [], input, home };
      if (store !== false) provider.store.set(id, result);
      replyJson(result)(response);
    };
  }
});

const create = (fields, options) => t.gateway.post('responses', { model: 'm', input: 'mine', ...fields }, options);
const read = (id, { key = t.gateway.key } = {}) =>
  send(`${t.gateway.url}/v1/responses/${id}`, { method: 'GET', headers: { 'x-api-key': key } });
const failPosts = (provider, status) => {
  const { reply } = provider;
  provider.reply = (response, seen) =>
    seen.method === 'POST' ? replyJson({}, status)(response) : reply(response, seen);
  return () => {
    provider.reply = reply;
  };
};
const posts = () => t.providers.flatMap(({ seen }) => seen).filter(({ method }) => method === 'POST');

describe("a response's request_id", () => {
  test("cannot be another key's, however it is spelled", async () => {
    const { id } = (await create()).json();
    const raw = (fields) => t.gateway.post('responses', `{"model":"m",${fields}}`, as);
    const replies = await Promise.all([
      create({ request_id: id }, as),
      create({ Request_ID: id }, as),
      raw(`"request\\u005fid":"${id.replace('r', '\\u0072')}"`),
      raw(`"request_id":"${id}","request_id":null`),
      raw(`"request_id":"${id}","store":true,"store":false`),
      raw(`"request_id":"${id}","Store":false`),
      raw(`"request_id":"resp_fresh","request_id":"${id}"`),
      create({ request_id: `resp_${'x'.repeat(300)}` }, as),
    ]);
    expect(replies.map(({ status }) => status)).toEqual([...Array(6).fill(409), 400, 400]);
    expect(replies[0].json().error).toMatchObject({ code: 'conflict', param: 'request_id' });
    expect(posts()).toHaveLength(1);
    expect((await read(id)).json().input).toBe('mine');
  });

  test('is refused while the provider has yet to store the response', async () => {
    const { id } = (await create()).json();
    t.provider.store.clear();
    expect((await create({ request_id: id }, as)).status).toBe(409);
  });

  test.each(['resp_forgotten', 'resp_job.1', 'resp_"한 글"?'])(
    '%s neither reads nor replaces a response that only the provider knows',
    async (id) => {
      t.provider.store.set(id, { id });
      expect((await create({ model: 'a', request_id: id }, as)).status).toBe(409);
      expect((await create({ previous_response_id: id }, as)).status).toBe(404);
      expect((await create({ request_id: id }, as)).json().home).toBe(1);
      expect((await create({ previous_response_id: id }, as)).json().home).toBe(1);

      const other = (await create({ model: 'a' }, as)).json().id;
      const both = `{"model":"m","previous_response_id":"${other}","previous_response_id":${JSON.stringify(id)}}`;
      expect((await t.gateway.post('responses', both, as)).status).toBe(404);
      expect(t.provider.store.get(id)).toEqual({ id });
    },
  );

  test.each(['resp_a/b', 'resp_\ud800'])('%j is refused, as no provider could be asked about it', async (id) => {
    expect((await create({ request_id: id })).status).toBe(400);
  });

  test('gives no right to read until a successful reply names it', async () => {
    const id = 'resp_refused';
    const mend = failPosts(t.provider, 400);
    expect((await create({ request_id: id })).status).toBe(400);
    mend();
    t.provider.store.set(id, { id });
    const replies = await Promise.all([
      read(id),
      t.gateway.post(`responses/${id}/cancel`, {}),
      create({ previous_response_id: id }),
      create({ input: [{ type: 'item_reference', id }] }),
    ]);
    expect(replies.map(({ status }) => status)).toEqual([404, 404, 404, 404]);
    expect(posts()).toHaveLength(1);

    t.provider.store.clear();
    expect((await create({ request_id: id }, as)).status).toBe(409);
    expect((await create({ request_id: id })).status).toBe(200);
    expect((await read(id)).status).toBe(200);
  });

  test.each(['resp_chosen', 'job 7/한글'])(
    '%s is sent as it is when fresh, and its key may use it again',
    async (id) => {
      const body = JSON.stringify({ model: 'm', request_id: id, input: 'first' });
      expect((await t.gateway.post('responses', body)).status).toBe(200);
      expect(posts()[0].text).toBe(body);
      expect((await create({ request_id: id })).status).toBe(200);
      expect((await create({ request_id: `${id}-2`, previous_response_id: id })).status).toBe(200);
      expect((await create({ request_id: id }, as)).status).toBe(409);
      expect((await create({ request_id: id, store: false }, as)).status).toBe(200);
    },
  );

  test('goes to one of two keys that race for it', async () => {
    const replies = await Promise.all([{}, as].map((options) => create({ request_id: 'resp_raced' }, options)));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 409]);
  });

  test.each(['trace-77', 'resp_again'])('%s fails over, and is then found where it was last stored', async (id) => {
    const { home } = (await create({ request_id: id })).json();
    failPosts(t.providers[home], 503);
    expect((await create({ request_id: id })).json().home).toBe(1 - home);
    expect((await create({ request_id: `${id}-fresh` })).json().home).toBe(1 - home);
    expect((await create({ previous_response_id: id })).json().home).toBe(1 - home);
  });

  test('is stored on the next target when the first cannot answer, and is found there', async () => {
    t.provider.reply = replyJson({}, 503);
    expect((await create({ request_id: 'resp_moved' })).json().home).toBe(1);
    expect((await read('resp_moved')).json().home).toBe(1);
  });
});

test('a conversation belongs to the first key that names it', async () => {
  expect((await create({ conversation: 'conv_1' })).status).toBe(200);
  expect((await create({ conversation: { id: 'conv_1' } })).status).toBe(200);
  for (const fields of [{ conversation: 'conv_1' }, { Conversation: { ID: 'conv_1' } }]) {
    expect((await create(fields, as)).status).toBe(409);
  }
  expect((await create({ conversation: 'conv_2' }, as)).status).toBe(200);
  expect(posts()).toHaveLength(3);
});

describe('a claim', () => {
  const keyOf = async (name, team = null) => ({ key: await t.gateway.newKey(name, { team }) });
  const revoke = (name) => t.gateway.admin.call('revokeKey', { params: { name } });
  const statuses = async (id, options) => [
    (await create({ conversation: id }, options)).status,
    (await create({ model: 'a', request_id: id }, options)).status,
  ];

  test("passes from a revoked key to one of the same name, with no right to read the old key's response", async () => {
    expect(await statuses('resp_named', await keyOf('app'))).toEqual([200, 200]);
    await revoke('app');
    expect(await statuses('resp_named', as)).toEqual([409, 409]);
    const heir = await keyOf('app');
    expect(await statuses('resp_named', heir)).toEqual([200, 409]);
    expect((await read('resp_named', heir)).status).toBe(404);
  });

  test("is a team's if it is to a conversation, and otherwise passes to a teammate once its key is revoked", async () => {
    const [first, mate, rival] = [await keyOf('one', 'red'), await keyOf('two', 'red'), await keyOf('three', 'blue')];
    expect(await statuses('job-team', first)).toEqual([200, 200]);
    expect(await statuses('job-team', mate)).toEqual([200, 409]);
    expect(await statuses('job-team', rival)).toEqual([409, 409]);
    await revoke('one');
    expect(await statuses('job-team', rival)).toEqual([409, 409]);
    expect(await statuses('job-team', mate)).toEqual([200, 200]);
  });
});

test("an id that would be the start of SGLang's own is refused there, and nowhere else", async () => {
  for (const rid of ['', 'a', 'resp', ['job-1', '7f']]) {
    expect((await t.gateway.chat('sglang', { rid })).json().error).toMatchObject({ param: 'rid' });
  }
  const refused = await create({ model: 'sglang', request_id: 'resp_', store: false });
  expect(await t.gateway.recordOf(refused)).toMatchObject({
    status: 400,
    outcome: 'rejected',
    usage: { total_tokens: { value: null } },
  });
  expect(posts()).toEqual([]);
  for (const rid of [crypto.randomUUID(), crypto.randomUUID().replaceAll('-', ''), 'job-1', null]) {
    expect((await t.gateway.chat('sglang', { rid })).status).toBe(200);
  }
  expect((await t.gateway.chat('m', { rid: 'a' })).status).toBe(200);
});

test('a chosen request id is made unique when there are several choices, and only then', async () => {
  const sent = async (fields, headers) => {
    const reply = await t.gateway.chat('m', fields, { headers });
    return posts().at(-1).headers['x-request-id']?.replace(reply.headers['x-iop-request-id'], 'RECORD');
  };
  expect(await sent({ n: 1 }, { 'x-request-id': 'mine' })).toBe('mine');
  expect(await sent({ n: 2 }, { 'x-request-id': 'mine' })).toBe('mine-RECORD');
  expect(await sent({ n: '2', request_id: 'mine' })).toBe('mine-RECORD');
  expect(await sent({ n: 2, request_id: '한\n글' })).toBe('RECORD');
  expect(await sent({ n: 2 })).toBeUndefined();
});

test("two keys' x-conversation-id never meet at the provider", async () => {
  for (const options of [{}, {}, as])
    await t.gateway.chat('m', {}, { ...options, headers: { 'x-conversation-id': 'c' } });
  const [first, again, other] = posts().map(({ headers }) => headers['x-conversation-id']);
  expect(again).toBe(first);
  expect(other).not.toBe(first);
});
