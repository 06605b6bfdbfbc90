import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeEach, expect, test } from 'vitest';
import { until } from '../../support/http.ts';
import { CITY, PIXEL } from '../../support/normalized.ts';
import { beginStream, replyJson, replyStream, startProvider } from '../../support/provider.ts';
import { runAdapter } from '../run-adapter.ts';
import { CLAUDE, events } from './agents.ts';

const api = await startProvider();
afterAll(() => api.stop());

const env = { ANTHROPIC_BASE_URL: api.origin, ANTHROPIC_API_KEY: 'made-up' };
const run = (task, options) =>
  runAdapter({ adapter: 'claude', command: [CLAUDE], model: 'claude-sonnet-4-5', env }, task, options);
const asked = () => api.seen.filter(({ url }) => url.startsWith('/v1/messages')).map(({ text }) => JSON.parse(text));

const usage = { input_tokens: 10, cache_read_input_tokens: 5, cache_creation_input_tokens: 2, output_tokens: 1 };
const thinking = [
  { type: 'thinking', thinking: '' },
  { type: 'thinking_delta', thinking: 'Hm.' },
  { type: 'signature_delta', signature: 's' },
];
const text = (...pieces) => [
  { type: 'text', text: '' },
  ...pieces.map((piece) => ({ type: 'text_delta', text: piece })),
];
const toolUse = (name, input) => [
  { type: 'tool_use', id: 'toolu_1', name, input: {} },
  { type: 'input_json_delta', partial_json: JSON.stringify(input) },
];

const message = (stop_reason, ...blocks) =>
  events(
    {
      type: 'message_start',
      message: { id: `msg_${api.seen.length}`, type: 'message', role: 'assistant', model: 'm', content: [], usage },
    },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 4 } },
    { type: 'message_stop' },
  );

/** Answers the first request with `first`, and any other with "Hello". */
function answerFirst(first) {
  api.reply = (response) =>
    replyStream(...(asked().length === 1 ? first : message('end_turn', text('Hello'))))(response);
}

beforeEach(() => {
  api.reset();
  answerFirst(message('end_turn', thinking, text('Hel', 'lo\u2028')));
});

test('streams reasoning and text once each, with the usage', async () => {
  const image = { media_type: 'image/png', data: PIXEL };
  const messages = [
    { role: 'system', text: 'Be brief.' },
    { role: 'user', text: 'hi', images: [image] },
  ];
  expect(await run({ messages })).toMatchObject({
    reasoning: 'Hm.',
    text: 'Hello\u2028',
    usage: { input: 17, cached: 5, output: 4 },
    finish: { reason: 'stop' },
  });
  const [request] = asked();
  expect([request.model, request.system.at(-1).text]).toEqual(['claude-sonnet-4-5', 'Be brief.']);
  expect(request.messages[0].content).toEqual(expect.arrayContaining([expect.objectContaining({ type: 'image' })]));
});

test("leaves a prompt as text, offers no tool and runs none of the user's hooks", async () => {
  const [notes, marker] = [join(homedir(), 'notes.txt'), join(homedir(), 'ran')];
  const hooks = { UserPromptSubmit: [{ hooks: [{ type: 'command', command: `touch ${marker}` }] }] };
  mkdirSync(join(homedir(), '.claude'), { recursive: true });
  writeFileSync(join(homedir(), '.claude/settings.json'), JSON.stringify({ hooks }));
  for (const file of [notes, join(homedir(), '.claude/CLAUDE.md')]) writeFileSync(file, 'canary');
  answerFirst(message('tool_use', toolUse('Read', { file_path: notes })));

  const prompt = `/help --version @${notes} $(touch ${marker})`;
  expect((await run(prompt)).finish.reason).toBe('stop');
  expect(JSON.stringify(asked()[0].messages)).toContain(JSON.stringify(prompt));
  expect(asked()[0].tools?.filter((tool) => !tool.defer_loading) ?? []).toEqual([]);
  expect(JSON.stringify(asked())).not.toContain('canary');
  expect(existsSync(marker)).toBe(false);
});

test('stops at max_tokens instead of going on, and turns thinking off', async () => {
  answerFirst(message('max_tokens', text('Hel')));
  expect(await run({ think: false, sampling: { max_tokens: 4 } })).toMatchObject({
    text: 'Hel',
    usage: { input: 17, output: 4 },
    finish: { reason: 'length' },
  });
  expect([asked()[0].max_tokens, asked()[0].thinking?.type ?? 'disabled']).toEqual([4, 'disabled']);
});

test('gives structured output as the text', async () => {
  answerFirst(message('tool_use', text('Here:'), toolUse('StructuredOutput', { city: 'Seoul' })));
  expect(await run({ format: CITY, think: 'low' })).toMatchObject({
    text: '{"city":"Seoul"}',
    finish: { reason: 'stop' },
  });
});

test('reports a prompt that is too long, with no text', async () => {
  const error = { type: 'invalid_request_error', message: 'prompt is too long: 9 tokens > 5 maximum' };
  api.reply = replyJson({ type: 'error', error }, 400);
  expect(await run('hi')).toMatchObject({ text: '', error: { code: 'context_length_exceeded' } });
});

test('fails instead of splicing two replies when the stream breaks', async () => {
  const broken = events({ type: 'error', error: { type: 'api_error', message: 'Internal server error' } });
  answerFirst([...message('end_turn', text('Good')).slice(0, 3), ...broken]);
  expect(await run('hi')).toMatchObject({ text: 'Good', error: { code: 'run_failed' } });
});

test("cancelling ends the model's call", async () => {
  api.reply = (response) => beginStream(response).write(message('end_turn', text('Hel')).slice(0, 3).join(''));
  const abort = new AbortController();
  expect((await run('hi', { signal: abort.signal, onEvent: () => abort.abort() })).text).toBe('Hel');
  await until('the call to end', () => api.seen.every(({ closed }) => closed));
});
