import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { catalogFor, chunk, completion, replyJson, replyStream } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const PROVIDER_KEY = 'plainCANARYword';
const settings = { api_key_secret: 'GPU_KEY' };
const t = useGateway({
  secrets: { GPU_KEY: PROVIDER_KEY },
  catalog: (provider) => ({ ...catalogFor(provider, {}, settings), preview: 'text' }),
});

const FILLER = 'Nothing secret here. '.repeat(10);
const say = async (content, fields, options) =>
  t.gateway.recordOf(await t.gateway.chat('m', { messages: [{ role: 'user', content }], ...fields }, options));
const callChunks = (index, name, text) => [
  chunk({ tool_calls: [{ index, function: { name, arguments: '' } }] }),
  ...text.match(/.{1,5}/g).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] })),
];

test('previews are redacted, even where a secret is split across chunks', async () => {
  t.provider.reply = replyStream(
    ...['Use sk-', 'CANA', 'RY12345678 or mail bo', 'b@exam', 'ple.com'].map((content) => chunk({ content })),
  );
  const { preview } = await say(`Card 4111 1111 1111 1111, key ${t.gateway.key}. ${FILLER} CANARY`);
  expect(preview.response).toBe('Use [secret] or mail [email]');
  expect(preview.request).toBe(`Card [number], key [secret]. ${FILLER}`.slice(0, 160));
});

test.each([
  ['비밀번호: CANARY', '비밀번호: [secret]'],
  ['**Password:** CANARY', '**Password:** [secret]'],
  ['DB_PASS=CANARY', 'DB_PASS=[secret]'],
  ['psql --password CANARY', 'psql --password [secret]'],
  ['curl -u admin:CANARY', 'curl -u admin:[secret]'],
  ['{"pass":"CANARY"}', '{"pass":[secret]}'],
  ['900102 - 2345671', '[number]'],
  ['홍길동@example.com', '[email]'],
])('%s is masked in a prompt and in a reply', async (text, masked) => {
  t.provider.reply = replyJson(completion(text));
  expect((await say(text)).preview).toEqual({ request: masked, response: masked });
});

test('an error that quotes the end of a long prompt keeps no more of it than a preview would', async () => {
  t.provider.reply = replyJson({ error: { message: 'Invalid text: CANARY here' } }, 400);
  expect((await say(`${FILLER} CANARY here`)).error.message).toBe('Invalid text: «11 latin»');
});

test('tool calls are kept as a verdict, a length, a keyed hash and a preview', async () => {
  const good = `{"password":"CANARY","note":"${FILLER} CANARY"}`;
  t.provider.reply = replyStream(
    ...callChunks(0, 'login', good),
    ...callChunks(1, 'cut', '{"city":'),
    ...callChunks(2, 'login', good),
  );
  const [first, cut, again] = (await say('hi')).tool_calls;
  expect(first).toMatchObject({
    name: 'login',
    arguments_length: good.length,
    valid_json: true,
    preview: expect.stringContaining('[secret]'),
  });
  expect(cut).toMatchObject({ name: 'cut', arguments_length: 8, valid_json: false, preview: '{"city":' });
  expect([again.arguments_hash === first.arguments_hash, cut.arguments_hash === first.arguments_hash]).toEqual([
    true,
    false,
  ]);
});

test.each([401, 429, 502])('a %i that quotes credentials leaves none in the record', async (status) => {
  t.provider.reply = (response, { headers }) =>
    replyJson({ error: { message: `No: ${headers.authorization.slice(7)}` } }, status)(response);
  const record = await say(
    'hi',
    { metadata: { workspace: 'sk-CANARY12345678' } },
    { headers: { 'user-agent': `app ${t.gateway.key}` } },
  );
  expect(record).toMatchObject({
    error: { message: 'No: [secret]' },
    metadata: { workspace: '[secret]' },
    user_agent: 'app [secret]',
  });
});

test("IOP's own errors repeat no credential", async () => {
  t.provider.reply = (response) => response.destroy();
  const replies = [await t.gateway.chat('m', {}, { key: 'sk-CANARY12345678' }), await t.gateway.chat('m')];
  expect(replies.map(({ status, text }) => [status, text.includes('CANARY')])).toEqual([
    [401, false],
    [502, false],
  ]);
});

test('with previews off, nothing of a prompt, a reply or an error that quotes them is kept', async () => {
  await t.gateway.apply({ ...catalogFor(t.provider, {}, settings), preview: false });
  const replies = [
    replyJson(completion('CANARY')),
    replyJson({ error: { message: 'bad input: CANARY' } }, 400),
    replyStream(...callChunks(0, 'f', '{"a":"CANARY"}'), 'data: CANARY\n\n'),
  ];
  for (const reply of replies) {
    t.provider.reply = reply;
    expect(JSON.stringify(await say('CANARY'))).not.toContain('CANARY');
  }
});

test('after all of that, the state folder and the logs hold no canary and no key', () => {
  const files = readdirSync(t.gateway.stateDir, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  const stored =
    files.map((file) => readFileSync(join(file.parentPath, file.name), 'latin1')).join('') + t.gateway.logs.join('');
  expect(stored.includes('Nothing secret here')).toBe(true);
  expect(['CANARY', t.gateway.key].filter((secret) => stored.includes(secret))).toEqual([]);
});
