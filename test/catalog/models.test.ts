import { expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  providers: 2,
  catalog: (a, b) => ({
    cors_origins: ['https://app.example.com/'],
    providers: { a: { type: 'openai', url: a.url }, b: { type: 'openai', url: b.url }, office: { type: 'runner' } },
    models: {
      'org/pool': {
        targets: ['a', 'b'].map((provider) => ({ provider, model: 'served' })),
        aliases: ['default', 'claude-*'],
      },
      stated: { targets: [{ provider: 'office' }], context_length: 4096 },
    },
  }),
});

const get = (path, headers) => send(`${t.gateway.url}/v1/${path}`, { method: 'GET', headers });

test('the list has names and plain aliases, each with the least context length of its targets', async () => {
  t.providers[0].models = [
    { id: 'lora', max_model_len: null },
    { id: 'served', max_model_len: 32768 },
  ];
  t.providers[1].models = [{ id: 'served', max_model_len: 8192 }];
  const { data } = await t.gateway.openai.models.list();
  expect(data.map(({ id, context_length, max_model_len }) => [id, context_length, max_model_len])).toEqual([
    ['org/pool', 8192, 8192],
    ['default', 8192, 8192],
    ['stated', 4096, 4096],
  ]);
  expect((await t.gateway.openai.models.retrieve('org/pool')).id).toBe('org/pool');
  expect((await t.gateway.anthropic.models.list()).data[0]).toMatchObject({ type: 'model', display_name: 'org/pool' });
});

test('a key sees only its own models, and no key sees none', async () => {
  const headers = { 'x-api-key': await t.gateway.newKey('narrow', { models: ['stated'] }) };
  expect((await get('models', headers)).json().data.map(({ id }) => id)).toEqual(['stated']);
  expect((await get('models/default', headers)).status).toBe(404);
  expect((await get('models')).status).toBe(401);
});

test('only a listed origin may call from a browser', async () => {
  for (const [origin, allowed] of [
    ['https://app.example.com', 'https://app.example.com'],
    ['https://other.example.com', undefined],
  ]) {
    const replies = [
      await send(`${t.gateway.url}/v1/chat/completions`, { method: 'OPTIONS', headers: { origin } }),
      await t.gateway.chat('default', {}, { headers: { origin } }),
      await t.gateway.chat('default', {}, { headers: { origin }, key: 'wrong' }),
    ];
    expect(replies.map(({ status, headers }) => [status, headers['access-control-allow-origin']])).toEqual(
      [204, 200, 401].map((status) => [status, allowed]),
    );
  }
});
