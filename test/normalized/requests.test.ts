import { describe, expect, test } from 'vitest';
import { ASK, CITY, calls, done, HI, PIXEL, replyLines, useScriptedOllama } from '../support/normalized.ts';

const targets = [{ provider: 'office', model: 'm' }];
const chatDefaults = { temperature: 0.6, max_tokens: 50, reasoning_effort: 'low' };
const rig = useScriptedOllama({
  models: { quiet: { targets, think: false }, tuned: { targets, defaults: { chat: chatDefaults } } },
});

const CHAT = 'chat/completions';
const url = `data:image/png;base64,${PIXEL}`;
const weather = { name: 'weather', description: 'Now.' };
const userSends = (part) => [{ role: 'user', content: [part] }];

describe('one conversation, written for each API', () => {
  const call = { name: 'weather', arguments: '{"city":"Seoul"}' };
  const requests = {
    [CHAT]: {
      messages: [
        { role: 'developer', content: 'Be brief.' },
        {
          role: 'user',
          content: [
            { type: 'text', text: 'Where?' },
            { type: 'image_url', image_url: { url } },
          ],
        },
        {
          role: 'assistant',
          content: 'Looking.',
          reasoning_content: 'Hm.',
          tool_calls: [{ id: 'c1', type: 'function', function: call }],
        },
        { role: 'tool', tool_call_id: 'c1', content: 'sunny' },
        { role: 'user', content: 'And?' },
      ],
      tools: [{ type: 'function', function: { ...weather, parameters: CITY, strict: true } }],
      response_format: { type: 'json_schema', json_schema: { name: 'city', schema: CITY } },
      max_completion_tokens: 64,
      reasoning_effort: 'high',
    },
    responses: {
      instructions: 'Be brief.',
      input: [
        {
          role: 'user',
          content: [
            { type: 'input_text', text: 'Where?' },
            { type: 'input_image', image_url: url },
          ],
        },
        { type: 'reasoning', id: 'rs_1', summary: [{ type: 'summary_text', text: 'Hm.' }] },
        { type: 'message', role: 'assistant', content: [{ type: 'output_text', text: 'Looking.' }] },
        { type: 'function_call', call_id: 'c1', ...call },
        { type: 'function_call_output', call_id: 'c1', output: 'sunny' },
        { role: 'user', content: 'And?' },
      ],
      tools: [{ type: 'function', ...weather, parameters: CITY }],
      text: { format: { type: 'json_schema', name: 'city', schema: CITY } },
      max_output_tokens: 64,
      reasoning: { effort: 'high', summary: 'auto' },
    },
    messages: {
      system: [
        { type: 'text', text: 'x-anthropic-billing-header: cc_version=1;' },
        { type: 'text', text: 'Be brief.', cache_control: { type: 'ephemeral' } },
      ],
      messages: [
        {
          role: 'user',
          content: [
            { type: 'text', text: 'Where?' },
            { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PIXEL } },
          ],
        },
        {
          role: 'assistant',
          content: [
            { type: 'thinking', thinking: 'Hm.', signature: '' },
            { type: 'text', text: 'Looking.' },
            { type: 'tool_use', id: 'c1', name: 'weather', input: { city: 'Seoul' } },
          ],
        },
        {
          role: 'user',
          content: [
            { type: 'tool_result', tool_use_id: 'c1', content: 'sunny' },
            { type: 'text', text: 'And?' },
          ],
        },
      ],
      tools: [{ ...weather, input_schema: CITY }],
      output_config: { effort: 'high', format: { type: 'json_schema', schema: CITY } },
      max_tokens: 64,
      thinking: { type: 'adaptive' },
    },
  };

  test.each(Object.keys(requests))('reaches Ollama the same from %s', async (path) => {
    const reply = await rig.ask(path, { ...requests[path], temperature: 0, top_k: 5 });
    expect([reply.status, reply.headers['x-iop-ignored']]).toEqual([200, undefined]);
    expect(rig.sent()).toEqual({
      model: 'm',
      messages: [
        { role: 'system', content: 'Be brief.' },
        { role: 'user', content: 'Where?', images: [PIXEL] },
        {
          role: 'assistant',
          content: 'Looking.',
          thinking: 'Hm.',
          tool_calls: [{ id: 'c1', function: { name: 'weather', arguments: { city: 'Seoul' } } }],
        },
        { role: 'tool', content: 'sunny', tool_call_id: 'c1', tool_name: 'weather' },
        { role: 'user', content: 'And?' },
      ],
      tools: [{ type: 'function', function: { ...weather, parameters: CITY } }],
      format: CITY,
      options: { num_predict: 64, temperature: 0, top_k: 5 },
      think: 'high',
      stream: true,
      truncate: false,
      shift: false,
    });
  });
});

test.each([
  [CHAT, 'n', { n: 2 }],
  [CHAT, 'logprobs', { logprobs: true }],
  [CHAT, 'logit_bias', { logit_bias: { 5: 1 } }],
  [CHAT, 'tool_choice', { tool_choice: 'required' }],
  [CHAT, 'guided_regex', { guided_regex: 'a+' }],
  [CHAT, 'thinking_token_budget', { thinking_token_budget: 100 }],
  [CHAT, 'chat_template_kwargs', { chat_template_kwargs: { persona: 'x' } }],
  [CHAT, 'modalities', { modalities: ['text', 'audio'] }],
  [CHAT, 'messages[0].content[0].type', { messages: userSends({ type: 'input_audio', input_audio: {} }) }],
  [
    CHAT,
    'messages[0].content[0].image_url',
    { messages: userSends({ type: 'image_url', image_url: { url: 'https://example.com/a.png' } }) },
  ],
  ['responses', 'background', { background: true }],
  ['responses', 'previous_response_id', { previous_response_id: 'resp_1' }],
  ['responses', 'input[0]', { input: [{ type: 'item_reference', id: 'msg_1' }] }],
  ['responses', 'tools[0]', { tools: [{ type: 'web_search' }] }],
  ['responses', 'tools[0].type', { tools: [{ type: 'file_search' }] }],
  ['messages', 'tool_choice', { tool_choice: { type: 'any' } }],
  ['messages', 'messages[0].content[0].type', { messages: userSends({ type: 'document', source: {} }) }],
  ['completions', 'suffix', { prompt: 'a', suffix: 'b' }],
  ['completions', 'prompt', { prompt: ['a', 'b'] }],
  ['embeddings', 'input[0]', { input: [[1, 2]] }],
  ['rerank', 'model', { query: 'a', documents: ['b'] }],
])('%s refuses %s by name, and runs nothing', async (path, param, fields) => {
  const reply = await rig.ask(path, fields);
  expect(reply.status).toBe(400);
  expect(reply.json().error).toMatchObject({
    code: 'unsupported_parameter',
    param,
    message: expect.stringContaining(param),
  });
  expect(await rig.gateway.recordOf(reply)).toMatchObject({ outcome: 'rejected', path: 'normalized' });
  expect(rig.ollama.seen).toEqual([]);
});

const nested = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${'}'.repeat(levels)}`);

test.each([
  [CHAT, 'messages', { messages: [] }],
  [CHAT, 'messages', { messages: undefined }],
  [CHAT, 'messages[0]', { messages: Array(200_000).fill(1) }],
  [CHAT, 'messages[0].role', { messages: [{ role: 'robot', content: 'x' }] }],
  [CHAT, 'temperature', { temperature: 'hot' }],
  [CHAT, 'tools[0].function.parameters', { tools: [{ function: { name: 'f', parameters: nested(101) } }] }],
  ['responses', 'input', { input: [{ type: 'item_reference', id: 'rs_1' }] }],
  ['messages', 'max_tokens', { max_tokens: 0 }],
  ['embeddings', 'input[1]', { input: ['a', ''] }],
])('%s says that %s is invalid (%#)', async (path, param, fields) => {
  const reply = await rig.ask(path, fields);
  expect([reply.status, reply.json().error]).toMatchObject([400, { code: 'invalid_request', param }]);
});

test('takes the values that ask for nothing, which SDKs fill in', async () => {
  const neutral = { n: 1, logprobs: false, logit_bias: {}, stop: null, tools: [], user: 'u', store: true, seed: null };
  const reply = await rig.ask(CHAT, { ...neutral, response_format: { type: 'text' }, modalities: ['text'] });
  expect([reply.status, reply.headers['x-iop-ignored']]).toEqual([200, undefined]);
  expect(rig.sent()).toEqual({ model: 'm', messages: HI, options: {}, stream: true, truncate: false, shift: false });
});

test('names the fields that it does not know in a header', async () => {
  const reply = await rig.ask(CHAT, { temprature: 1, 'a\r\nb': 1 });
  expect([reply.status, reply.headers['x-iop-ignored']]).toEqual([200, 'temprature, a??b']);
});

test('offers no tools for tool_choice "none"', async () => {
  await rig.ask(CHAT, { tools: [{ type: 'function', function: weather }], tool_choice: 'none' });
  expect(rig.sent().tools).toBeUndefined();
});

test('hides a deferred tool until the conversation brings it in', async () => {
  const tools = ['a', 'b', 'c'].map((name) => ({ name, input_schema: CITY, defer_loading: name !== 'a' }));
  const found = { type: 'tool_result', tool_use_id: 'c1', content: [{ type: 'tool_reference', tool_name: 'c' }] };
  await rig.ask('messages', { tools, messages: userSends(found) });
  expect(rig.sent().tools.map((tool) => tool.function.name)).toEqual(['a', 'c']);
});

test('carries namespaced and free-text tools to a backend that knows only functions, and back', async () => {
  const tools = [{ type: 'namespace', name: 'files', tools: [{ type: 'custom', name: 'patch' }] }];
  rig.ollama.reply = replyLines(calls('files__patch', { input: '+ line' }), done());
  const { output } = await rig.gateway.openai.responses.stream({ model: 'm', input: 'hi', tools }).finalResponse();
  expect(output).toMatchObject([{ type: 'custom_tool_call', namespace: 'files', name: 'patch', input: '+ line' }]);

  const result = { type: 'custom_tool_call_output', call_id: output[0].call_id, output: 'ok' };
  await rig.ask('responses', { tools, input: [...HI, ...output, result] });
  expect(rig.sent().messages.slice(1)).toMatchObject([
    { tool_calls: [{ function: { name: 'files__patch', arguments: { input: '+ line' } } }] },
    { role: 'tool', tool_name: 'files__patch', content: 'ok' },
  ]);
});

test.each([
  [CHAT, 'm', {}, undefined],
  [CHAT, 'quiet', {}, false],
  ['responses', 'quiet', {}, false],
  ['messages', 'quiet', {}, false],
  [CHAT, 'quiet', { think: true }, true],
  [CHAT, 'quiet', { think: false, chat_template_kwargs: { enable_thinking: true } }, true],
  [CHAT, 'm', { think: true, reasoning_effort: 'none' }, false],
  [CHAT, 'm', { thinking_budget_tokens: 0 }, false],
  [CHAT, 'tuned', {}, 'low'],
  [CHAT, 'tuned', { think: false }, false],
  ['responses', 'quiet', { reasoning: { effort: 'xhigh' } }, 'max'],
  ['messages', 'quiet', { thinking: { type: 'enabled', budget_tokens: 1024 } }, true],
  ['messages', 'quiet', { thinking: { type: 'adaptive' } }, undefined],
  ['messages', 'quiet', { output_config: { effort: 'high' } }, false],
])('%s to %s with %j sets think to %s', async (path, model, fields, think) => {
  expect((await rig.ask(path, { model, ...fields })).status).toBe(200);
  expect(rig.sent().think).toBe(think);
});

test("adds the catalog's defaults only where the caller is silent", async () => {
  const reply = await rig.ask(CHAT, { model: 'tuned', max_completion_tokens: 9, think: true });
  expect(rig.sent().options).toEqual({ temperature: 0.6, num_predict: 9 });
  expect((await rig.gateway.recordOf(reply)).inserted).toEqual(['temperature']);
});

test('estimates count_tokens without a run, and says so', async () => {
  const count = (system) =>
    rig.gateway.post('messages/count_tokens', { model: 'm', messages: ASK.messages.messages, system });
  const [short, long] = [await count('word'), await count('word '.repeat(1000))];
  expect(short.headers['x-iop-usage-source']).toBe('estimated');
  expect(short.json().input_tokens).toBeLessThan(20);
  expect(long.json().input_tokens).toBeGreaterThan(700);
  expect(rig.ollama.seen).toEqual([]);
});
