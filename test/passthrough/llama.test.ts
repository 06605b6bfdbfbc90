import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noLlama, startLlama } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { send } from '../support/http.ts';

const ANSWER = 'Hello from tiny 한국!';
const messages = [{ role: 'user', content: 'hi' }];
const reported = (value) => ({ value, source: 'provider_reported' });

describe.skipIf(noLlama)('a real llama-server', () => {
  let llama;
  let gateway;
  beforeAll(async () => {
    llama = await startLlama();
    const targets = [{ provider: 'gpu', model: 'tiny' }];
    gateway = await startGateway({
      catalog: {
        providers: { gpu: { type: 'openai', url: llama.url, engine: 'llamacpp' } },
        models: { m: { targets }, quiet: { targets, think: false } },
      },
    });
  });
  afterAll(() => Promise.all([gateway?.stop(), llama?.stop()]));

  async function streamed(client, model, fields = {}) {
    const { data, response } = await client.chat.completions
      .create({ model, messages, stream: true, ...fields })
      .withResponse();
    const deltas = (await Array.fromAsync(data)).map(({ choices }) => choices[0]?.delta ?? {});
    const joined = (field) => deltas.map((delta) => delta[field] ?? '').join('');
    return { response, content: joined('content'), reasoning: joined('reasoning_content') };
  }

  test('with thinking off, direct and through IOP are both content first', async () => {
    const off = { chat_template_kwargs: { enable_thinking: false } };
    const through = await streamed(gateway.openai, 'm', off);
    const direct = await streamed(new OpenAI({ baseURL: llama.url, apiKey: 'none' }), 'tiny', off);
    for (const reply of [direct, through]) expect(reply).toMatchObject({ content: ANSWER, reasoning: '' });
    expect(await gateway.recordOf(through.response)).toMatchObject({
      provider: 'gpu',
      served_model: 'tiny',
      inserted: [],
    });
  });

  test("the catalog's think turns it off, and the caller can turn it on again", async () => {
    expect((await streamed(gateway.openai, 'quiet')).reasoning).toBe('');
    expect((await streamed(gateway.openai, 'quiet', { think: true })).reasoning).toBe('Let me think briefly.');
  });

  test('a stream that asks for no usage is still counted by the engine', async () => {
    const { usage } = await gateway.recordOf((await streamed(gateway.openai, 'm')).response);
    expect(usage).toMatchObject({
      input_tokens: reported(21),
      output_tokens: reported(18),
      reasoning_tokens: { value: null },
      reasoning_tokens_estimated: { source: 'estimated' },
    });
  });

  test('Responses, Completions and embeddings work with the OpenAI SDK', async () => {
    const { responses, completions, embeddings } = gateway.openai;
    expect((await responses.create({ model: 'm', input: 'hi' })).output_text).toBe(ANSWER);
    const events = await Array.fromAsync(await responses.create({ model: 'm', input: 'hi', stream: true }));
    expect(events.at(-1).type).toBe('response.completed');
    expect((await completions.create({ model: 'm', prompt: 'hi' })).choices[0].text).toContain(ANSWER);
    expect((await embeddings.create({ model: 'm', input: ['a', 'b'] })).data[1].embedding).toHaveLength(64);
  });

  test('Messages works with the Anthropic SDK, streamed or not', async () => {
    const request = { model: 'm', max_tokens: 99, messages };
    const client = gateway.anthropic.messages;
    for (const reply of [await client.create(request), await client.stream(request).finalMessage()]) {
      expect(reply.content.at(-1)).toMatchObject({ type: 'text', text: ANSWER });
    }
    expect((await client.countTokens({ model: 'm', messages })).input_tokens).toBe(21);
  });

  test('a prompt past the context gets the very error that the engine gives', async () => {
    const long = [{ role: 'user', content: 'x'.repeat(40_000) }];
    const direct = await send(`${llama.url}/chat/completions`, { body: { model: 'tiny', messages: long } });
    expect(await gateway.chat('m', { messages: long })).toMatchObject({ status: 400, text: direct.text });
  });

  test('its context length is listed', async () => {
    expect(await gateway.openai.models.retrieve('m')).toMatchObject({ id: 'm', context_length: 32768 });
  });
});
