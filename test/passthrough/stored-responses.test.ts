import { beforeAll, beforeEach, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { beginStream, data, replyJson } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  providers: 3,
  catalog: (...providers) => ({
    providers: Object.fromEntries(providers.map(({ url }, index) => [`p${index}`, { type: 'openai', url }])),
    models: { m: { targets: providers.map((_, index) => ({ provider: `p${index}` })) } },
  }),
});

let made = 0;
let stranger;
beforeAll(async () => {
  stranger = await t.gateway.newKey('stranger');
});
beforeEach(() => {
  for (const [home, provider] of t.providers.entries()) {
    provider.reply = (response) => {
      const output = [{ id: `msg_${++made}`, type: 'message', content: [] }];
      const usage = { input_tokens: 5, output_tokens: 2 };
      replyJson({ id: `resp_${made}`, object: 'response', status: 'completed', output, usage, home })(response);
    };
  }
});

const create = (fields, options) => t.gateway.post('responses', { model: 'm', input: `${made}`, ...fields }, options);
const byId = (method, path, key = t.gateway.key) =>
  send(`${t.gateway.url}/v1/responses/${path}`, { method, headers: { 'x-api-key': key } });

test('follow-ups and item references go to the target that has the response', async () => {
  for (let i = 0; i < 6; i++) {
    const { id, home, output } = (await create()).json();
    const followUps = [
      { previous_response_id: id },
      {
        input: [
          { role: 'user', content: `${i}` },
          { type: 'item_reference', id: output[0].id },
        ],
      },
      { input: [{ id: output[0].id }] },
    ];
    for (const fields of followUps) expect((await create(fields)).json().home).toBe(home);
  }
});

test('by-id calls go there too, and are not charged again', async () => {
  const { id, home } = (await create()).json();
  for (const [method, path] of [
    ['GET', id],
    ['GET', `${id}/input_items?limit=2`],
    ['POST', `${id}/cancel`],
    ['DELETE', id],
  ]) {
    const reply = await byId(method, path);
    expect(t.providers[home].seen.at(-1)).toMatchObject({ method, url: `/v1/responses/${path}` });
    expect(await t.gateway.recordOf(reply)).toMatchObject({
      outcome: 'ok',
      model: 'm',
      usage: { total_tokens: { value: null } },
    });
  }
});

test('another key gets 404 however it asks, and no provider hears of it', async () => {
  const { id, output } = (await create()).json();
  const as = { key: stranger };
  const replies = await Promise.all([
    byId('GET', id, stranger),
    byId('POST', `${id}/cancel`, stranger),
    create({ previous_response_id: id }, as),
    create({ Previous_Response_ID: id }, as),
    create({ input: [{ type: 'item_reference', id: output[0].id }] }, as),
    t.gateway.post('responses', `{"model":"m","previous_response_id":"${id}","previous_response_id":null}`, as),
  ]);
  expect(replies.map(({ status }) => status)).toEqual(Array(6).fill(404));
  expect(t.providers.flatMap(({ seen }) => seen)).toHaveLength(1);
});

test('whole items that carry ids are not references', async () => {
  const input = [{ type: 'message', id: 'msg_elsewhere', role: 'assistant', content: [] }];
  expect((await create({ input, previous_response_id: null })).status).toBe(200);
});

test('a response can be cancelled while it is still streaming', async () => {
  let streaming;
  for (const provider of t.providers) {
    provider.reply = (response, { url }) => {
      if (url.endsWith('/cancel')) return streaming.end(() => replyJson({ status: 'cancelled' })(response));
      streaming = beginStream(response);
      response.write(data({ type: 'response.created', response: { id: 'resp_live', status: 'in_progress' } }));
    };
  }
  let cancel;
  const onData = () => {
    cancel ??= byId('POST', 'resp_live/cancel');
  };
  await create({ stream: true }, { onData });
  expect((await cancel).json()).toEqual({ status: 'cancelled' });
});

test('a background response is charged its reservation, unless it is followed to its end', async () => {
  const key = await t.gateway.newKey('background', { budget_tokens: 1e6 });
  const spent = async () =>
    (await t.gateway.admin.call('listKeys')).keys.find(({ name }) => name === 'background').spent_tokens;
  const request = { background: true, max_output_tokens: 500 };

  await create(request, { key });
  expect(await spent()).toBe(7);

  for (const provider of t.providers) provider.reply = replyJson({ id: 'resp_later', status: 'queued', output: [] });
  const { usage } = await t.gateway.recordOf(await create(request, { key }));
  expect(usage.output_tokens).toEqual({ value: null, source: 'unavailable' });
  expect(await spent()).toBe(7 + usage.input_tokens.value + 500);
});

test('a budget runs out on background responses that are never read', async () => {
  const key = await t.gateway.newKey('never-reads', { budget_tokens: 1000 });
  for (const provider of t.providers) provider.reply = replyJson({ id: 'resp_unread', status: 'queued', output: [] });
  const request = { background: true, max_output_tokens: 600 };
  const statuses = [];
  for (let i = 0; i < 3; i++) statuses.push((await create(request, { key })).status);
  expect(statuses).toEqual([200, 200, 429]);
});
