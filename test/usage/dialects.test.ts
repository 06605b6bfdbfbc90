import { expect, test } from 'vitest';
import { capture } from '../support/captures.ts';
import { catalogFor, chunk, completion, DONE, data, replyJson, replyStream, USAGE } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const t = useGateway({
  catalog: (provider) => ({ ...catalogFor(provider, { price: { input: 0.1, output: 0.3 } }), preview: 'text' }),
});

const reported = (value) => ({ value, source: 'provider_reported' });
const estimated = { value: expect.toSatisfy((value) => value > 0), source: 'estimated' };
const unavailable = { value: null, source: 'unavailable' };
const hello = chunk({ content: 'Hello there' });

async function recordFor(reply, path = 'chat/completions', fields = {}) {
  t.provider.reply = reply;
  return t.gateway.recordOf(
    await t.gateway.post(path, { model: 'm', stream: true, messages: [{ role: 'user', content: 'hi' }], ...fields }),
  );
}

test.each([
  ['on a last chunk with no choices', [hello, chunk({}, 'stop'), data({ choices: [], usage: USAGE }), DONE]],
  ['on the finish chunk', [hello, chunk({}, 'stop', { usage: USAGE }), DONE]],
  [
    'as a running total',
    [1, 2, 3].map((n) =>
      chunk({ content: 'a' }, n === 3 ? 'stop' : null, { usage: { ...USAGE, completion_tokens: n } }),
    ),
  ],
  ['as timings alone', [hello, chunk({}, 'stop', { timings: { prompt_n: 2, cache_n: 5, predicted_n: 3 } }), DONE]],
  ['in a last frame with no blank line', [hello, chunk({}, 'stop', { usage: USAGE }).trimEnd()]],
])('usage %s is recorded as reported', async (_, parts) => {
  expect(await recordFor(replyStream(...parts))).toMatchObject({
    outcome: 'ok',
    finish_reason: 'stop',
    usage: { input_tokens: reported(7), output_tokens: reported(3), total_tokens: reported(10) },
    cost_usd: reported(0.0000016),
  });
});

test.each([
  ['no usage at all', [hello, chunk({}, 'stop'), DONE]],
  ['zeros for usage', [hello, chunk({}, 'stop', { usage: { prompt_tokens: 0, completion_tokens: 0 } })]],
  ['nonsense for usage', [hello, chunk({}, 'stop', { usage: { prompt_tokens: -1, completion_tokens: 'many' } })]],
])('a stream with %s is estimated, and says so', async (_, parts) => {
  expect(await recordFor(replyStream(...parts))).toMatchObject({
    usage: { input_tokens: estimated, output_tokens: estimated, total_tokens: estimated, cached_tokens: unavailable },
    cost_usd: estimated,
  });
});

test('a total of one reported and one estimated count is mixed', async () => {
  const { usage, cost_usd } = await recordFor(replyJson(completion('hello', { usage: { prompt_tokens: 7 } })));
  expect([usage.total_tokens.source, cost_usd.source]).toEqual(['mixed', 'mixed']);
});

test.each(['reasoning', 'reasoning_content'])(
  'chunks with only %s count, but never as reported reasoning',
  async (field) => {
    const { usage } = await recordFor(replyStream(chunk({ [field]: 'Let me think about that' }), chunk({}, 'length')));
    expect(usage).toMatchObject({
      output_tokens: estimated,
      reasoning_tokens: unavailable,
      reasoning_tokens_estimated: estimated,
    });
  },
);

test.each([
  ['vLLM', { completion_tokens_details: { reasoning_tokens: 2 } }],
  ['SGLang', { reasoning_tokens: 2 }],
])("%s's reasoning and cached counts are read", async (_, extra) => {
  const usage = { ...USAGE, ...extra, prompt_tokens_details: { cached_tokens: 4 } };
  expect((await recordFor(replyJson(completion('a', { usage })))).usage).toMatchObject({
    reasoning_tokens: reported(2),
    cached_tokens: reported(4),
  });
});

test.each([
  ['llama-chat', 21, 18, 0],
  ['llama-chat-stream', 21, 18, 0],
  ['llama-chat-stream-usage', 21, 18, 0],
  ['llama-tool', 223, 18, 1],
  ['llama-tool-stream', 223, 18, 1],
  ['llama-responses-stream', 21, 18, 0],
  ['llama-responses-tool-stream', 216, 18, 1],
  ['llama-messages-stream', 21, 18, 0],
  ['llama-messages-tool-stream', 216, 18, 1],
  ['ollama-v1-chat', 21, 18, 0],
  ['ollama-v1-chat-stream-usage', 21, 18, 0],
  ['ollama-v1-tool', 208, 18, 1],
  ['ollama-v1-responses-stream', 21, 18, 0],
  ['ollama-v1-responses-tool-stream', 201, 18, 1],
  ['ollama-v1-messages-stream', 21, 18, 0],
  ['ollama-v1-messages-tool-stream', 201, 18, 1],
])('the real reply %s is read', async (name, input, output, calls) => {
  const { path, type, body } = capture(name);
  const record = await recordFor(replyJson(body, 200, { 'content-type': type }), path.slice('/v1/'.length));
  expect(record).toMatchObject({
    outcome: 'ok',
    parse_errors: [],
    preview: { response: calls ? null : 'Hello from tiny 한국!' },
    tool_calls: Array(calls).fill({
      name: 'get_weather',
      valid_json: true,
      preview: expect.stringMatching(/^{"city": ?"Seoul"}$/),
    }),
    usage: {
      input_tokens: reported(input),
      output_tokens: reported(output),
      reasoning_tokens_estimated: { value: expect.toSatisfy((n) => n >= 4 && n <= 6) },
    },
  });
});

test("a cut Messages stream does not take message_start's placeholder for its output", async () => {
  const { body } = capture('llama-messages-stream');
  const record = await recordFor(replyStream(body.slice(0, body.indexOf('event: message_delta'))), 'messages');
  expect(record).toMatchObject({
    outcome: 'truncated',
    usage: { input_tokens: reported(21), output_tokens: estimated },
  });
});

test.each(['first', 'last'])('usage is found in a very large reply when it comes %s', async (place) => {
  const [usage, vectors] = [{ usage: { prompt_tokens: 9, total_tokens: 9 } }, { data: Array(900_000).fill(0.12345) }];
  const record = await recordFor(
    replyJson(place === 'first' ? { ...usage, ...vectors } : { ...vectors, ...usage }),
    'embeddings',
  );
  expect(record.usage).toMatchObject({
    input_tokens: reported(9),
    output_tokens: unavailable,
    total_tokens: reported(9),
  });
});

test.each([{ top_logprobs: 20 }, {}])('a 40 MB stream asked for with %j is read to its end', async (fields) => {
  const bulk = chunk({ content: 'a' }, null, { padding: 'x'.repeat(10_000) }).repeat(4000);
  const reply = replyStream(bulk, chunk({}, 'stop', { usage: USAGE }));
  expect(await recordFor(reply, undefined, { stream: true, ...fields })).toMatchObject({
    outcome: 'ok',
    usage: { output_tokens: reported(3) },
    parse_errors: [],
  });
});

test('a refused request and a token count spend nothing', async () => {
  const records = [
    await recordFor(replyJson({ error: 'no' }, 400)),
    await recordFor(replyJson({ input_tokens: 21 }), 'messages/count_tokens'),
  ];
  for (const record of records)
    expect(record).toMatchObject({ usage: { total_tokens: unavailable }, cost_usd: unavailable });
});

test('base64 media is not counted as text, and a long prompt is counted in full', async () => {
  const image = Buffer.from(Array.from({ length: 300_000 }, (_, i) => (i * i) % 251)).toString('base64');
  const tokensOf = async (content) =>
    (await recordFor(replyStream(hello), undefined, { messages: [{ role: 'user', content }] })).usage.input_tokens
      .value;
  expect(
    await tokensOf([{ image_url: { url: `data:image/png;base64,${image}` } }, { source: { data: image } }]),
  ).toBeLessThan(20);
  expect(await tokensOf('the quick brown fox '.repeat(10_000))).toSatisfy(
    (tokens) => tokens > 38_000 && tokens < 43_000,
  );
});

test('a long prompt is counted and previewed when its whole reply has no usage', async () => {
  const reply = replyJson({ choices: [{ message: { content: 'hi' }, finish_reason: 'stop' }] });
  const messages = [{ role: 'user', content: 'the quick brown fox '.repeat(10_000) }];
  const { usage, preview } = await recordFor(reply, undefined, { messages, stream: false });
  expect(usage.input_tokens.value).toBeGreaterThan(38_000);
  expect(preview.request).toMatch(/^the quick brown fox/);
});

test('token ids count one each', async () => {
  const record = await recordFor(replyJson({ data: [] }), 'embeddings', {
    messages: undefined,
    input: [
      [1, 2, 3],
      [4, 5],
    ],
  });
  expect(record.usage.input_tokens).toEqual({ value: 5, source: 'estimated' });
});
