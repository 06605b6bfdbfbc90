import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noVllm, START_TIMEOUT_MS, startVllm } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { send } from '../support/http.ts';
import { liveProcesses } from '../support/process-group.ts';

const ANSWER = 'Hello from tiny 한국!';
const THOUGHT = 'Let me think briefly.';
const THINKING_OFF = { chat_template_kwargs: { enable_thinking: false } };
const messages = [{ role: 'user', content: 'hi' }];
const parameters = { type: 'object', properties: { city: { type: 'string' } } };
const tools = [{ type: 'function', function: { name: 'get_weather', parameters } }];
const reported = (value) => ({ value, source: 'provider_reported' });

async function whole(client, model, fields = {}) {
  const { data, response } = await client.chat.completions.create({ model, messages, ...fields }).withResponse();
  const { content, reasoning_content } = data.choices[0].message;
  return { response, said: { content, reasoning: reasoning_content ?? '' } };
}

async function streamed(client, model, fields = {}) {
  const { data, response } = await client.chat.completions
    .create({ model, messages, stream: true, ...fields })
    .withResponse();
  const deltas = (await Array.fromAsync(data)).map(({ choices }) => choices[0]?.delta ?? {});
  const joined = (field) => deltas.map((delta) => delta[field] ?? '').join('');
  return { response, said: { content: joined('content'), reasoning: joined('reasoning_content') } };
}

describe.skipIf(noVllm)('a real vLLM', () => {
  let vllm;
  let direct;
  let gateway;
  beforeAll(async () => {
    vllm = await startVllm({ env: { VLLM_ENABLE_RESPONSES_API_STORE: '1' } });
    direct = new OpenAI({ baseURL: vllm.url, apiKey: 'none', maxRetries: 0 });
    const targets = [{ provider: 'gpu', model: 'tiny' }];
    gateway = await startGateway({
      catalog: {
        providers: { gpu: { type: 'openai', url: vllm.url, engine: 'vllm' } },
        models: { m: { targets }, quiet: { targets, think: false } },
      },
    });
  }, 2 * START_TIMEOUT_MS);
  afterAll(() => Promise.all([gateway?.stop(), vllm?.stop()]));

  async function metric(name) {
    const text = await (await fetch(`${vllm.origin}/metrics`)).text();
    return Number(text.match(new RegExp(`^vllm:${name}\\{.*\\} (\\S+)$`, 'm'))[1]);
  }

  describe.each([
    ['whole', whole],
    ['streamed', streamed],
  ])('%s', (_, ask) => {
    test('by default it thinks, direct and through IOP', async () => {
      for (const { said } of [await ask(direct, 'tiny'), await ask(gateway.openai, 'm')]) {
        expect(said).toEqual({ content: ANSWER, reasoning: THOUGHT });
      }
    });

    test('chat_template_kwargs turns thinking off, direct and through IOP', async () => {
      const through = await ask(gateway.openai, 'm', THINKING_OFF);
      for (const { said } of [await ask(direct, 'tiny', THINKING_OFF), through]) {
        expect(said).toEqual({ content: ANSWER, reasoning: '' });
      }
      expect(await gateway.recordOf(through.response)).toMatchObject({ provider: 'gpu', served_model: 'tiny' });
    });

    test("the catalog's think turns it off, and the caller can turn it on again", async () => {
      expect((await ask(gateway.openai, 'quiet')).said).toEqual({ content: ANSWER, reasoning: '' });
      const on = { chat_template_kwargs: { enable_thinking: true } };
      expect((await ask(gateway.openai, 'quiet', on)).said).toEqual({ content: ANSWER, reasoning: THOUGHT });
    });

    test("the record has the engine's own counts", async () => {
      const { usage } = await direct.chat.completions.create({ model: 'tiny', messages });
      const { response } = await ask(
        gateway.openai,
        'm',
        ask === streamed && { stream_options: { include_usage: true } },
      );
      expect(await gateway.recordOf(response)).toMatchObject({
        outcome: 'ok',
        usage: { input_tokens: reported(usage.prompt_tokens), output_tokens: reported(usage.completion_tokens) },
      });
    });
  });

  test('a tool is called, streamed or not, and its result is answered', async () => {
    const { completions } = gateway.openai.chat;
    const request = { model: 'm', messages, tools };
    for (const reply of [await completions.create(request), await completions.stream(request).finalChatCompletion()]) {
      const [{ message, finish_reason }] = reply.choices;
      const [call] = message.tool_calls;
      expect([finish_reason, call.function.name]).toEqual(['tool_calls', 'get_weather']);
      expect(JSON.parse(call.function.arguments)).toEqual({ city: 'Seoul' });
      const turns = [
        { role: 'assistant', tool_calls: [call] },
        { role: 'tool', tool_call_id: call.id, content: 'sunny' },
      ];
      const { said } = await whole(gateway.openai, 'm', { tools, messages: [...messages, ...turns] });
      expect(said.content).toBe(ANSWER);
    }
  });

  test.each([
    ['a prompt past the context', { messages: [{ role: 'user', content: 'x'.repeat(40_000) }] }],
    ['a stream with a temperature out of range', { messages, stream: true, temperature: -1 }],
  ])('%s gets the very error that the engine gives', async (_, fields) => {
    const own = await send(`${vllm.url}/chat/completions`, { body: { model: 'tiny', ...fields } });
    const relayed = await gateway.chat('m', fields);
    expect([own.status, relayed.status]).toEqual([400, 400]);
    expect(relayed.bytes).toEqual(own.bytes);
  });

  test('a caller who leaves a stream aborts the request in the engine', async () => {
    // Left alone, this would run for 100 s.
    const endless = { messages: [{ role: 'user', content: '[forever]' }], max_tokens: 30_000 };
    const { data, response } = await gateway.openai.chat.completions
      .create({ model: 'm', stream: true, ...endless })
      .withResponse();
    await expect.poll(() => metric('num_requests_running')).toBe(1);
    data.controller.abort();
    await expect.poll(() => metric('num_requests_running')).toBe(0);
    expect(await gateway.recordOf(response)).toMatchObject({ outcome: 'cancelled' });
  });

  describe('a second key', () => {
    let stranger;
    beforeAll(async () => {
      stranger = await gateway.newKey('stranger');
    });
    const create = (fields, key) => gateway.post('responses', { model: 'm', input: 'hi', ...fields }, { key });
    const read = (id, key = gateway.key) =>
      send(`${gateway.url}/v1/responses/${id}`, { method: 'GET', headers: { 'x-api-key': key } });

    test.each([
      ['the engine named', {}],
      ['its owner named', { request_id: 'resp_my-own-name' }],
    ])('cannot write over a response that %s', async (_, fields) => {
      const { id } = (await create({ instructions: 'mine', ...fields })).json();
      expect(id).toBe(fields.request_id ?? id);
      const theirs = { instructions: 'theirs', request_id: id };
      expect((await create(theirs, stranger)).status).toBe(409);
      for (const stream of [false, true]) {
        expect((await create({ ...theirs, stream, store: false }, stranger)).status).toBe(200);
      }
      expect((await read(id)).json().instructions).toBe('mine');
      expect((await read(id, stranger)).status).toBe(404);
      expect((await create({ previous_response_id: id })).status).toBe(200);
    });

    test('cannot take a response that the ledger does not know', async () => {
      const { id } = await direct.responses.create({ model: 'tiny', input: 'hi' });
      expect((await create({ request_id: id }, stranger)).status).toBe(409);
      expect((await read(id, stranger)).status).toBe(404);
    });

    test.each(['resp_job.1', 'resp_job "한" 100%?'])('cannot read %s by claiming it in a bad call', async (id) => {
      await send(`${vllm.url}/responses`, { body: { model: 'tiny', input: 'hi', request_id: id } });
      expect((await create({ request_id: id, temperature: 'x' }, stranger)).status).toBe(409);
      expect((await create({ previous_response_id: id }, stranger)).status).toBe(404);
    });

    test.each([
      ['request_id', 1],
      ['request_id', 2],
      ['x-request-id', 2],
    ])('cannot abort a running request by its %s, with n = %i', async (name, n) => {
      const endless = { messages: [{ role: 'user', content: '[forever]' }], max_tokens: 30_000, stream: true };
      const leave = new AbortController();
      let received = '';
      const running = gateway.chat('m', endless, { signal: leave.signal, onData: (text) => (received = text) });
      await expect.poll(() => received).toContain('tick');
      const id = /"chatcmpl-(\w+)"/.exec(received)[1];

      const [fields, headers] = name === 'request_id' ? [{ [name]: id }, {}] : [{}, { [name]: id }];
      const intrusion = await gateway.chat(
        'm',
        { ...endless, n, ...fields },
        { key: stranger, headers, onData: (text, hangUp) => text.includes('tick') && hangUp() },
      );
      await gateway.recordOf(intrusion);
      const soFar = received.length;
      await expect.poll(() => received.length).toBeGreaterThan(soFar + 20_000);
      leave.abort();
      await running;
      await expect.poll(() => metric('num_requests_running')).toBe(0);
    });
  });

  // Last, since the engine does not come back.
  test('a crash of the engine core is an error for the caller, and stopping leaves no process', async () => {
    const endless = { messages: [{ role: 'user', content: '[forever]' }], max_tokens: 30_000 };
    const stream = await gateway.openai.chat.completions.create({ model: 'm', stream: true, ...endless });
    await expect.poll(() => metric('num_requests_running')).toBe(1);
    vllm.signalEngineCore('SIGKILL');
    await expect(Array.fromAsync(stream)).rejects.toThrow();
    await vllm.stop();
    expect(liveProcesses().filter(({ group }) => group === vllm.pid)).toEqual([]);
  });
});
