import { afterAll, beforeEach, expect, test } from 'vitest';
import { listOllamaModels } from '../../src/runner/adapters/index.ts';
import { freePort } from '../support/http.ts';
import { CITY, done, replyLines, said } from '../support/normalized.ts';
import { replyJson, startProvider } from '../support/provider.ts';
import { runAdapter } from './run-adapter.ts';

const ollama = await startProvider();
beforeEach(() => {
  ollama.reset().reply = replyLines(said({ content: 'hello' }), done());
});
afterAll(() => ollama.stop());

const run = (task, backend = {}) => runAdapter({ adapter: 'ollama', url: ollama.origin, ...backend }, task);
const sent = () => JSON.parse(ollama.seen.at(-1).text);

test.each(['http://HOST', 'http://HOST/', 'HOST', ' http://HOST/v1/ '])('finds Ollama at "%s"', async (spelling) => {
  ollama.reply = replyJson({ models: [{ name: 'tiny:latest' }] });
  expect(await listOllamaModels(spelling.replace('HOST', `127.0.0.1:${ollama.port}`))).toEqual(['tiny:latest']);
  expect(ollama.seen[0].url).toBe('/api/tags');
});

test("sends the backend's options under the caller's", async () => {
  const backend = { model: 'real:8b', keep_alive: -1, options: { num_ctx: 8192, temperature: 1 } };
  await run({ sampling: { temperature: 0 } }, backend);
  expect(sent()).toMatchObject({ model: 'real:8b', keep_alive: -1, options: { num_ctx: 8192, temperature: 0 } });
});

test("writes out a tool's $ref, which Ollama would drop", async () => {
  const node = { type: 'object', properties: { next: { $ref: '#/$defs/node' } } };
  const properties = { to: { $ref: '#/$defs/city', description: 'Where.' }, list: { $ref: '#/$defs/node' } };
  await run({ tools: [{ name: 'f', parameters: { properties, $defs: { city: CITY, node } } }] });
  expect(sent().tools[0].function.parameters.properties).toEqual({
    to: { ...CITY, description: 'Where.' },
    list: node,
  });
});

test('refuses a schema whose $ref doubles at each step', async () => {
  const $defs = Array.from({ length: 60 }, (_, n) => ({ anyOf: Array(2).fill({ $ref: `#/$defs/${n + 1}` }) }));
  const { error } = await run({ tools: [{ name: 'f', parameters: { $defs } }] });
  expect(error).toMatchObject({ code: 'unsupported_parameter', param: 'tools' });
});

test('refuses an earlier call whose arguments Ollama could not take', async () => {
  const messages = [{ role: 'assistant', text: '', tool_calls: [{ id: 'c', name: 'f', arguments: '{"cut' }] }];
  expect((await run({ messages })).error).toMatchObject({ code: 'invalid_request', param: 'messages' });
});

test.each([
  [404, "model 'm' not found", 'run_failed'],
  [503, 'server busy, please try again', 'overloaded'],
  [400, 'illegal base64 data at input byte 0', 'invalid_request'],
])('passes on a %i from Ollama', async (status, error, code) => {
  ollama.reply = replyJson({ error }, status);
  expect((await run('hi')).error).toMatchObject({ code, message: `Ollama: ${error}` });
});

test('says that Ollama is down without giving its address', async () => {
  const { error } = await run('hi', { url: `http://127.0.0.1:${await freePort()}` });
  expect(error.message).toBe('The runner cannot reach Ollama (ECONNREFUSED).');
});
