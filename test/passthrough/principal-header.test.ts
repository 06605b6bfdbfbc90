import { afterAll, beforeAll, expect, test } from 'vitest';
import { send } from '../support/http.ts';
import { replyJson } from '../support/provider.ts';
import { connectRunner } from '../support/runner.ts';
import { useGateway } from '../support/suite.ts';

const EMAIL = 'ada@example.com';
const headers = { 'X-User-Email': EMAIL, 'x-trace': 'kept' };

const t = useGateway({
  catalog: ({ url }) => ({
    providers: { direct: { type: 'openai', url }, tunnel: { type: 'openai', via: 'runner' } },
    models: { direct: { targets: [{ provider: 'direct' }] }, tunnel: { targets: [{ provider: 'tunnel' }] } },
  }),
});

let runner;
let key;
beforeAll(async () => {
  key = await t.gateway.newKey('webui', { principal_header: 'X-User-Email' });
  const config = { tunnels: { tunnel: { url: t.provider.url } } };
  runner = await connectRunner(t.gateway, { providers: ['tunnel'], config });
});
afterAll(() => runner.stop());

const emailsSeen = () => t.provider.seen.map((request) => request.headers['x-user-email']);

test.each(['direct', 'tunnel'])("a key's principal header goes to the record and no further: %s", async (model) => {
  t.provider.reply = replyJson({ id: `resp_${model}`, status: 'completed', output: [] });
  const reply = await t.gateway.post('responses', { model, input: 'hi' }, { key, headers });
  await send(`${t.gateway.url}/v1/responses/resp_${model}`, {
    method: 'GET',
    headers: { ...headers, 'x-api-key': key },
  });
  expect((await t.gateway.recordOf(reply)).metadata.principal).toBe(EMAIL);
  expect(t.provider.seen.map((request) => request.headers['x-trace'])).toEqual(['kept', 'kept']);
  expect(emailsSeen()).toEqual([undefined, undefined]);
});

test('it is an ordinary header until the setting is added, and stops with the next call', async () => {
  await t.gateway.chat('direct', {}, { headers });
  await t.gateway.admin.call('updateKey', { params: { name: 'test' }, body: { principal_header: 'x-user-email' } });
  await t.gateway.chat('direct', {}, { headers });
  expect(emailsSeen()).toEqual([EMAIL, undefined]);
});
