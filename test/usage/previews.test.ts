import { describe, expect, test } from 'vitest';
import { ASK, calls, done, PIXEL, replyLines, said, useScriptedOllama } from '../support/normalized.ts';
import { chunk, completion, DONE, data, replyJson, replyStream } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';

const DIAGNOSIS = 'Mina has asthma';
const user = (content) => ({ role: 'user', content });

describe('on passthrough', () => {
  const t = useGateway();
  const recordOf = async (fields, path = 'chat/completions') =>
    t.gateway.recordOf(await t.gateway.post(path, { model: 'm', ...ASK[path], ...fields }));

  test.each([
    [
      'chat/completions',
      {
        messages: [
          { role: 'system', content: 'Be brief' },
          user([
            { type: 'image_url', image_url: { url: PIXEL } },
            { type: 'text', text: '연봉 7300' },
          ]),
        ],
      },
      'system 8B, user+image_url «7 hangul+digits»',
    ],
    [
      'chat/completions',
      { messages: Array(99).fill(user('word '.repeat(4000))) },
      '99 turns: ..., user 20kB, user 20kB, user 20kB, user «512 latin»... 20kB in all',
    ],
    [
      'messages',
      { system: 'Be brief', tools: [{}, {}], messages: [user('hi'), user([{ type: 'tool_result', content: 'x' }])] },
      '2 tools, system 8B, user 2B, user+tool_result 38B',
    ],
    [
      'responses',
      { input: [{ type: 'function_call_output' }, { role: DIAGNOSIS, content: '<think>a' }] },
      'function_call_output 31B, other <think>«1 latin»',
    ],
    ['embeddings', { input: ['one', DIAGNOSIS] }, 'input 3B, input «15 latin»'],
  ])('a request to %s is kept as its roles and sizes (%#)', async (path, fields, shape) => {
    expect((await recordOf(fields, path)).preview.request).toBe(shape);
  });

  test('a stray tag shows, though it is split across chunks', async () => {
    const pieces = ['Mina is ill.</th', 'ink>\n\n<tool_call>{"name": "f"'];
    t.provider.reply = replyStream(...pieces.map((content) => chunk({ content })), chunk({}, 'stop'), DONE);
    const { preview } = await recordOf({ stream: true });
    expect(preview.response).toBe('«12 latin»</think>\\n\\n<tool_call>{"name":"«1 latin»"');
  });

  test('a stray tag shows far into a whole reply', async () => {
    t.provider.reply = replyJson(completion(`${'word '.repeat(2000)}</think>Yes`));
    expect((await recordOf()).preview.response).toBe('«10000 latin»</think>«3 latin»');
  });

  test('a stray tag shows far into a streamed reply', async () => {
    const pieces = [...Array(20).fill('word '.repeat(100)), '</th', 'ink>Yes'];
    t.provider.reply = replyStream(...pieces.map((content) => chunk({ content })));
    expect((await recordOf({ stream: true })).preview.response).toBe('«10000 latin»</think>«3 latin»');
  });

  test("a code, a finish reason, a tool's name and an unknown model carry no text", async () => {
    const garbled = { tool_calls: [{ function: { name: 'save{"who":"Mina"}' } }] };
    t.provider.reply = replyStream(chunk(garbled, 'stop: asthma'), data({ error: { code: 'bad_asthma' } }));
    expect(await recordOf({ stream: true, messages: [user(DIAGNOSIS)] })).toMatchObject({
      finish_reason: 'stop: «6 latin»',
      error: { code: 'bad_«6 latin»' },
      tool_calls: [{ name: '«4 latin»{"who":"«4 latin»"}' }],
    });
    expect(JSON.stringify(await recordOf({ model: DIAGNOSIS }))).not.toContain('asthma');
  });

  test('a long tool call shows where it was cut', async () => {
    const rows = Array(200).fill({ name: DIAGNOSIS, age: 41 });
    const cut = JSON.stringify({ rows, note: 'It ends here' }).slice(0, -6);
    t.provider.reply = replyStream(chunk({ tool_calls: [{ index: 0, function: { name: 'save', arguments: cut } }] }));
    const [call] = (await recordOf({ stream: true })).tool_calls;
    expect(call).toMatchObject({ name: 'save', valid_json: false });
    expect(call.preview).toMatch(
      /^\{"rows":\[\{"name":"«15 latin»","age":«number»\}.* \.\.\. .*\}\],"note":"«8 latin»$/,
    );
  });

  test.each([
    ['a status', 0, replyJson({ error: { message: `Gremlins ate ${DIAGNOSIS}` } }, 400), 'Gremlins ate «15 latin»'],
    ['a status, to a long prompt', 50_000, replyJson(`Gremlins ate ${DIAGNOSIS}`, 400), 'Gremlins ate «15 latin»'],
    ['a stream', 0, replyStream(data({ error: `Gremlins ate ${DIAGNOSIS}` })), 'Gremlins ate «15 latin»'],
    [
      'a stream, to a long prompt',
      50_000,
      replyStream(data({ error: `Bad text: ${DIAGNOSIS}` })),
      'Bad text: «15 latin»',
    ],
    [
      'a stream, after output',
      0,
      replyStream(chunk({ content: 'Try honey' }), data({ error: 'Bad text: honey' })),
      'Bad text: «5 latin»',
    ],
  ])('an error in %s keeps only its own words', async (_, padding, reply, message) => {
    t.provider.reply = reply;
    expect((await recordOf({ messages: [user(DIAGNOSIS.padEnd(padding))] })).error.message).toBe(message);
  });

  test.each([
    [[{ error: { code: 400, message: 'API key not valid' } }], 'API key not valid'],
    [{ errors: [{ message: 'No such model' }], success: false }, 'No such model'],
    [{ msg: 'Quota exhausted' }, 'Quota exhausted'],
    [{ error: 'Bad Request', message: 'Quota exhausted' }, 'Quota exhausted'],
    [{ message: { detail: [{ loc: ['body', 'n'], msg: 'Not permitted', input: 'x' }] } }, 'body.n: Not permitted'],
  ])('the message of %j is found', async (body, message) => {
    t.provider.reply = replyJson(body, 400);
    expect((await recordOf()).error.message).toBe(message);
  });

  test("an error keeps the provider's name for the model", async () => {
    const { served_model } = await recordOf();
    const error = `model '${served_model}' not found, nor ${served_model}`;
    t.provider.reply = replyJson({ error }, 400);
    expect((await recordOf({ messages: [user(`I was ${served_model}`)] })).error.message).toBe(error);
  });

  test("IOP's own error tells the caller of an unknown id, but not the ledger", async () => {
    const reply = await t.gateway.post('responses', { model: 'm', input: 'hi', previous_response_id: 'Mina' });
    expect(reply.text).toContain('Mina');
    expect((await t.gateway.recordOf(reply)).error.message).toBe('This key has stored nothing under "«4 latin»".');
  });
});

describe('through a runner', () => {
  const rig = useScriptedOllama();
  const recordOf = async (content) =>
    rig.gateway.recordOf(await rig.ask('chat/completions', { messages: [user(content)] }));

  test('a request, its reply and its tool calls are kept as shapes', async () => {
    rig.ollama.reply = replyLines(said({ content: 'Noted<|im_end|>' }), calls('save', { who: 'Mina' }), done());
    expect(await recordOf(DIAGNOSIS)).toMatchObject({
      preview: { request: 'user «15 latin»', response: '«5 latin»<|im_end|>' },
      tool_calls: [{ name: 'save', preview: '{"who":"«4 latin»"}' }],
    });
  });

  test.each([
    [`Gremlins ate ${DIAGNOSIS}`, 'Ollama: Gremlins ate «15 latin»'],
    [
      `error parsing tool call: raw='{"a":Oslo', err=unexpected end`,
      'Ollama: error parsing tool call: raw={"a":«4 latin», unexpected end',
    ],
  ])("a backend's error keeps only its own words: %s", async (error, message) => {
    rig.ollama.reply = replyJson({ error }, 500);
    expect((await recordOf(DIAGNOSIS)).error.message).toBe(message);
  });

  test("a backend's error is compared with a long prompt too", async () => {
    rig.ollama.reply = replyJson({ error: `Gremlins ate ${DIAGNOSIS}` }, 500);
    expect((await recordOf(DIAGNOSIS.padEnd(50_000))).error.message).toBe('Ollama: Gremlins ate «15 latin»');
  });

  test.each([
    ['input_audio', '"input_audio"'],
    ['asthma', '"«6 latin»"'],
  ])('a part of the type %s is refused, and recorded as %s', async (type, shown) => {
    expect((await recordOf([{ type }])).error.message).toContain(`takes no ${shown} here`);
  });
});
