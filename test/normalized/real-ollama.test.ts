import { createOpenAI } from '@ai-sdk/openai';
import { generateText, stepCountIs, streamText, tool } from 'ai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as z from 'zod';
import { noOllama, startOllama } from '../support/engines.ts';
import { send } from '../support/http.ts';
import { ASK, CITY, HI, PIXEL, startNormalized } from '../support/normalized.ts';

const THOUGHT = 'Let me think briefly.';
const ANSWER = 'Hello from tiny 한국!';
const model = 'tiny';

globalThis.AI_SDK_LOG_WARNINGS = false;

describe.skipIf(noOllama)('a real Ollama behind a runner', () => {
  let ollama: Awaited<ReturnType<typeof startOllama>>;
  let gateway: Awaited<ReturnType<typeof startNormalized>>;

  beforeAll(async () => {
    ollama = await startOllama();
    await send(`${ollama.url}/api/create`, { body: { model: 'plain', from: model, template: '{{ .Prompt }}' } });
    const backend = { adapter: 'ollama', url: ollama.url };
    const quiet = { targets: [{ provider: 'office', model }], think: false };
    gateway = await startNormalized({ tiny: backend, plain: backend }, { models: { quiet } });
  });
  afterAll(async () => {
    await gateway?.stop();
    await ollama?.stop();
  });

  test('thinks and answers through Chat Completions', async () => {
    const stream = gateway.openai.chat.completions.stream({
      model,
      messages: HI,
      stream_options: { include_usage: true },
    });
    let reasoning = '';
    for await (const { choices } of stream) reasoning += choices[0]?.delta.reasoning_content ?? '';
    const streamed = await stream.finalChatCompletion();
    const whole = await gateway.openai.chat.completions.create({ model, messages: HI });

    expect([reasoning, whole.choices[0].message.reasoning_content]).toEqual([THOUGHT, THOUGHT]);
    for (const { choices, usage } of [streamed, whole]) {
      expect(choices).toMatchObject([{ message: { content: ANSWER }, finish_reason: 'stop' }]);
      expect(usage).toEqual({ prompt_tokens: 21, completion_tokens: 18, total_tokens: 39 });
    }
  });

  test('thinks and answers through Responses', async () => {
    const streamed = await gateway.openai.responses.stream({ model, input: 'hi' }).finalResponse();
    for (const response of [streamed, await gateway.openai.responses.create({ model, input: 'hi' })]) {
      expect(response).toMatchObject({
        status: 'completed',
        output: [{ summary: [{ text: THOUGHT }] }, { content: [{ text: ANSWER }] }],
        usage: { input_tokens: 21, output_tokens: 18, total_tokens: 39 },
      });
    }
  });

  test('thinks and answers through Messages', async () => {
    const request = { model, ...ASK.messages };
    const streamed = await gateway.anthropic.messages.stream(request).finalMessage();
    for (const message of [streamed, await gateway.anthropic.messages.create(request)]) {
      expect(message).toMatchObject({
        content: [{ thinking: THOUGHT }, { text: ANSWER }],
        stop_reason: 'end_turn',
        usage: { input_tokens: 21, output_tokens: 18 },
      });
    }
  });

  test('calls a tool and takes its result through Chat Completions', async () => {
    const tools = [{ type: 'function', function: { name: 'get_weather', parameters: CITY } }];
    const ask = async (messages) =>
      (await gateway.openai.chat.completions.stream({ model, messages, tools }).finalChatCompletion()).choices[0];
    const { message, finish_reason } = await ask(HI);
    expect(finish_reason).toBe('tool_calls');
    expect(message.tool_calls).toMatchObject([{ function: { name: 'get_weather', arguments: '{"city":"Seoul"}' } }]);
    const result = { role: 'tool', tool_call_id: message.tool_calls[0].id, content: 'sunny' };
    expect((await ask([...HI, message, result])).message.content).toBe(ANSWER);
  });

  test('calls a tool and takes its result through Responses', async () => {
    const tools = [{ type: 'function', name: 'get_weather', parameters: CITY }];
    const ask = (input) => gateway.openai.responses.stream({ model, input, tools }).finalResponse();
    const { output } = await ask(HI);
    expect(output[1]).toMatchObject({ type: 'function_call', name: 'get_weather', arguments: '{"city":"Seoul"}' });
    const result = { type: 'function_call_output', call_id: output[1].call_id, output: 'sunny' };
    expect((await ask([...HI, ...output, result])).output[1].content[0].text).toBe(ANSWER);
  });

  test('calls a tool and takes its result through Messages', async () => {
    const tools = [{ name: 'get_weather', input_schema: CITY }];
    const ask = (messages) =>
      gateway.anthropic.messages.stream({ model, messages, tools, max_tokens: 99 }).finalMessage();
    const { content, stop_reason } = await ask(HI);
    expect(stop_reason).toBe('tool_use');
    expect(content[1]).toMatchObject({ type: 'tool_use', name: 'get_weather', input: { city: 'Seoul' } });
    const result = { role: 'user', content: [{ type: 'tool_result', tool_use_id: content[1].id, content: 'sunny' }] };
    expect((await ask([...HI, { role: 'assistant', content }, result])).content[1].text).toBe(ANSWER);
  });

  const vercel = () => createOpenAI({ baseURL: `${gateway.url}/v1`, apiKey: gateway.key });

  test.each([
    ['chat', generateText],
    ['chat', streamText],
    ['responses', generateText],
    ['responses', streamText],
  ])('completes a Vercel AI SDK tool loop over %s (%#)', async (api, run) => {
    const asked = [];
    const get_weather = tool({ inputSchema: z.object({ city: z.string() }), execute: ({ city }) => asked.push(city) });
    const result = await run({
      model: vercel()[api](model),
      prompt: 'hi',
      tools: { get_weather },
      stopWhen: stepCountIs(3),
    });
    expect(await result.text).toBe(ANSWER);
    expect(asked).toEqual(['Seoul']);
  });

  test("never loses an earlier answer that Vercel's SDK sends only by id", async () => {
    const first = await generateText({ model: vercel().responses(model), messages: HI });
    const next = { model: vercel().responses(model), messages: [...HI, ...first.response.messages, ...HI] };
    await expect(generateText(next)).rejects.toThrow('providerOptions.openai.store = false');
    expect((await generateText({ ...next, providerOptions: { openai: { store: false } } })).text).toBe(ANSWER);
  });

  test("gives Ollama's own embeddings, as floats and as the base64 that openai-node asks for", async () => {
    const request = { model, input: ['hello', 'world'] };
    const { embeddings, prompt_eval_count } = (await send(`${ollama.url}/api/embed`, { body: request })).json();
    const floats = await gateway.openai.embeddings.create({ ...request, encoding_format: 'float' });
    const decoded = await gateway.openai.embeddings.create(request);
    expect(floats.data.map(({ embedding }) => embedding)).toEqual(embeddings);
    expect(decoded.data.map(({ embedding }) => embedding)).toEqual(embeddings.map((vector) => vector.map(Math.fround)));
    expect(decoded.usage.prompt_tokens).toBe(prompt_eval_count);
  });

  test('shortens embeddings on request, and refuses more dimensions than the model has', async () => {
    const embed = async (dimensions) => (await gateway.post('embeddings', { model, input: 'a', dimensions })).json();
    expect((await embed(8)).data[0].embedding).toHaveLength(8);
    expect((await embed(3000)).error).toMatchObject({ code: 'unsupported_parameter', param: 'dimensions' });
  });

  const long = 'x'.repeat(40_000);
  test.each([
    ['chat/completions', { messages: [{ role: 'user', content: long }, { role: 'assistant', content: 'a' }, ...HI] }],
    ['responses', { input: long }],
    ['messages', { system: long, ...ASK.messages }],
    ['embeddings', { input: long }],
  ])('refuses a prompt longer than the context on %s, never cutting it', async (path, fields) => {
    const reply = await gateway.post(path, { model, ...fields });
    expect([reply.status, reply.json().error.code]).toEqual([400, 'context_length_exceeded']);
    expect((await gateway.recordOf(reply)).usage.total_tokens.value).toBeNull();
  });

  test('holds a reply to a JSON Schema', async () => {
    const schema = { type: 'object', properties: { a: { enum: ['x'] } }, required: ['a'], additionalProperties: false };
    const format = { type: 'json_schema', name: 'a', schema };
    const { output_text } = await gateway.openai.responses.create({ model: 'quiet', input: 'hi', text: { format } });
    expect(JSON.parse(output_text)).toEqual({ a: 'x' });
  });

  test("stops thinking for the catalog's think, unless the caller asks for it", async () => {
    const reasoning = async (fields) => (await gateway.chat('quiet', fields)).json().choices[0].message.reasoning;
    expect(await reasoning({})).toBeUndefined();
    expect(await reasoning({ reasoning_effort: 'high' })).toBe(THOUGHT);
  });

  test('ends a completion at max_tokens', async () => {
    const { choices, usage } = await gateway.openai.completions.create({ model, prompt: '[forever]', max_tokens: 9 });
    expect([choices[0].finish_reason, usage.completion_tokens]).toEqual(['length', 9]);
    expect(choices[0].text).toContain('tick tock');
  });

  const image = { type: 'image_url', image_url: { url: `data:image/png;base64,${PIXEL}` } };
  test.each([
    ['messages', { messages: [{ role: 'user', content: [image] }] }],
    ['tools', { tools: [{ type: 'function', function: { name: 'f' } }] }],
    ['think', { think: true }],
  ])('names %s when the model lacks the ability', async (param, fields) => {
    expect((await gateway.chat('plain', fields)).json().error).toMatchObject({ code: 'unsupported_parameter', param });
  });

  test('serves a model that cannot think to an agent that always sends an effort', async () => {
    expect((await gateway.chat('plain', { reasoning_effort: 'medium', max_tokens: 3 })).status).toBe(200);
  });
});
