import { expect, test } from 'vitest';
import { until } from '../support/http.ts';
import { ASK, calls, done, framesOf, HI, replyLines, said, useScriptedOllama } from '../support/normalized.ts';
import { replyJson } from '../support/provider.ts';
import { busySlots } from '../support/runner.ts';

const spare = { provider: 'office', model: 'm', priority: 1 };
const rig = useScriptedOllama({
  models: { absent: { targets: [{ provider: 'nobody' }] }, pooled: { targets: [{ provider: 'nobody' }, spare] } },
});

const CHAT = 'chat/completions';
const PATHS = Object.keys(ASK);
const EVERY_WAY = PATHS.flatMap((path) => [
  [path, false],
  [path, true],
]);

test.each(EVERY_WAY)('%s (stream: %s) goes through a runner and leaves one whole record', async (path, stream) => {
  const metadata = { task_id: 't1', route: 'passthrough' };
  const reply = await rig.ask(path, { stream, metadata });
  expect([reply.status, reply.complete]).toEqual([200, true]);
  expect(reply.text).toContain('"hello"');
  expect(reply.headers['content-type']).toContain(stream ? 'text/event-stream' : 'application/json');
  expect(await rig.gateway.recordOf(reply)).toMatchObject({
    id: reply.headers['x-request-id'],
    run_id: expect.stringMatching(/^run_/),
    path: 'normalized',
    provider: 'office',
    served_model: 'm',
    stream,
    status: 200,
    outcome: 'ok',
    finish_reason: 'stop',
    attempts: [{ provider: 'office', status: 200 }],
    metadata: { task_id: 't1' },
    usage: { total_tokens: { value: 10, source: 'provider_reported' } },
    preview: { request: `${path === 'responses' ? 'input' : 'user'} «2 latin»`, response: '«5 latin»' },
  });
});

const twoCalls = replyLines(calls('a', { x: 1 }), calls('b', {}), done('stop'));

test('numbers two tool calls that Ollama sends on two lines', async () => {
  rig.ollama.reply = twoCalls;
  const reply = await rig.ask(CHAT, { stream: true });
  const chunks = framesOf(reply.text).slice(0, -1);
  const toolCalls = chunks.flatMap(({ choices }) => choices[0].delta.tool_calls ?? []);
  expect(toolCalls).toMatchObject([
    { index: 0, function: { name: 'a', arguments: '{"x":1}' } },
    { index: 1, function: { name: 'b', arguments: '{}' } },
  ]);
  expect(toolCalls[0].id).not.toBe(toolCalls[1].id);
  expect(new Set(chunks.map(({ id }) => id)).size).toBe(1);
  expect(chunks.at(-1).choices[0].finish_reason).toBe('tool_calls');
  expect((await rig.gateway.recordOf(reply)).tool_calls).toMatchObject([
    { name: 'a', valid_json: true },
    { name: 'b' },
  ]);
});

test('keeps only the first call when parallel calls are off', async () => {
  rig.ollama.reply = twoCalls;
  const { choices } = (await rig.ask(CHAT, { parallel_tool_calls: false })).json();
  expect(choices[0].message.tool_calls).toMatchObject([{ function: { name: 'a' } }]);
});

test.each([
  [CHAT, { choices: [{ finish_reason: 'length' }] }],
  [
    'responses',
    { status: 'incomplete', incomplete_details: { reason: 'max_output_tokens' }, output: [{ status: 'incomplete' }] },
  ],
  ['messages', { stop_reason: 'max_tokens' }],
])('%s says when the token limit cut a reply', async (path, expected) => {
  rig.ollama.reply = replyLines(said({ content: 'hel' }), done('length'));
  expect((await rig.ask(path)).json()).toMatchObject(expected);
});

test.each(EVERY_WAY)('%s (stream: %s) keeps the status of a failure before any output', async (path, stream) => {
  rig.ollama.reply = replyJson({ error: 'the input length exceeds the context length' }, 400);
  const reply = await rig.ask(path, { stream });
  expect([reply.status, reply.json().error.code]).toEqual([400, 'context_length_exceeded']);
  expect(await rig.gateway.recordOf(reply)).toMatchObject({ status: 400, outcome: 'run_error' });
});

const BREAKS = { 'an error line': '{"error":"out of memory"}\n', 'an unreadable line': '<html>\n', 'no last line': '' };

test.each(PATHS.flatMap((path) => Object.keys(BREAKS).map((fault) => [path, fault])))(
  '%s ends with its error event, and no finish, after %s',
  async (path, fault) => {
    rig.ollama.reply = replyLines(said({ content: 'hel' }), BREAKS[fault]);
    const reply = await rig.ask(path, { stream: true });
    const last = framesOf(reply.text).findLast((frame) => frame !== '[DONE]');
    expect((last.response ?? last).error.code).toBe('run_failed');
    expect(reply.text).toContain('"hel"');
    expect(reply.text).not.toMatch(/"finish_reason":"|response\.completed|message_stop/);
    const record = await rig.gateway.recordOf(reply);
    expect(record).toMatchObject({ status: 200, outcome: 'run_error', finish_reason: null });
    expect(record.usage.output_tokens.source).toBe('estimated');
    expect(record.parse_errors).toHaveLength(fault === 'an unreadable line' ? 1 : 0);
  },
);

test('the official SDKs raise a failure in mid-stream, and a whole reply is a 502', async () => {
  const { openai, anthropic } = rig.gateway;
  rig.ollama.reply = replyLines(said({ content: 'hel' }), BREAKS['an error line']);
  await expect(openai.chat.completions.stream({ model: 'm', messages: HI }).done()).rejects.toThrow('out of memory');
  await expect(openai.responses.stream({ model: 'm', input: 'hi' }).done()).rejects.toThrow('out of memory');
  await expect(anthropic.messages.stream({ model: 'm', ...ASK.messages }).done()).rejects.toThrow('out of memory');
  expect((await rig.ask(CHAT)).status).toBe(502);
});

test('sends each token before the next exists', async () => {
  const first = Promise.withResolvers();
  rig.ollama.reply = async (response) => {
    response.write(said({ content: 'one' }));
    await first.promise;
    response.end(done());
  };
  const reply = await rig.ask(CHAT, { stream: true }, { onData: (text) => text.includes('one') && first.resolve() });
  expect(framesOf(reply.text).at(-1)).toBe('[DONE]');
});

test('keeps a silent stream alive', async () => {
  const pinged = Promise.withResolvers();
  rig.ollama.reply = (response) => pinged.promise.then(() => response.end(said({ content: 'late' }) + done()));
  const onData = (text) => text.includes('event: ping') && pinged.resolve();
  const reply = await rig.ask('messages', { stream: true }, { onData });
  expect(
    framesOf(reply.text)
      .map(({ type }) => type)
      .join(' '),
  ).toMatch(/^message_start (ping )+content_block_start.*message_stop$/);
});

test("ends Ollama's call when the caller leaves, and records the tokens so far", async () => {
  rig.ollama.reply = (response) => response.write(said({ content: 'one two' }));
  const reply = await rig.ask(CHAT, { stream: true }, { onData: (text, hangUp) => text.includes('one') && hangUp() });
  await until('the call to end', () => rig.ollama.seen[0].closed, 25_000);
  expect(await rig.gateway.recordOf(reply)).toMatchObject({
    outcome: 'cancelled',
    usage: { output_tokens: { value: 2, source: 'estimated' } },
  });
  await expect.poll(() => busySlots(rig.gateway)).toBe(0);
});

test('answers 503 when no target has a runner, and moves on when one has', async () => {
  const refused = await rig.ask(CHAT, { model: 'absent', stream: true });
  expect([refused.status, refused.json().error.code]).toEqual([503, 'no_runner']);
  expect(await rig.gateway.recordOf(await rig.ask(CHAT, { model: 'pooled' }))).toMatchObject({
    provider: 'office',
    attempts: [
      { provider: 'nobody', status: null, error: 'no_runner' },
      { provider: 'office', status: 200 },
    ],
  });
});

test("frees a limited key's slot before the reply ends", async () => {
  const key = await rig.gateway.newKey('single', { concurrency: 1 });
  for (const stream of [true, false, true]) expect((await rig.ask(CHAT, { stream }, { key })).status).toBe(200);
});
