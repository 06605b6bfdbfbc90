import { once } from 'node:events';
import http from 'node:http';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { busySlots, connections, connectRunner } from '../support/runner.ts';
import {
  ask,
  codeOf,
  contentOf,
  pour,
  runnerCatalog,
  startScriptedOllama,
  untilOpen,
  untilTestEnds,
} from './support.ts';

let gateway;

async function served(providers, concurrency) {
  const ollama = await startScriptedOllama();
  const runner = await connectRunner(gateway, { providers, config: ollama.config(concurrency) });
  return { ollama, runner: untilTestEnds(gateway, runner) };
}

beforeAll(async () => {
  const catalog = runnerCatalog({
    p: {},
    q: {},
    line: { queue_timeout_s: 2 },
    start: { first_byte_timeout_s: 1 },
    idle: { idle_timeout_s: 1 },
  });
  for (const model of ['other', 'llama3.2', 'llama3.2:latest', 'qwen3:8b']) {
    catalog.models[model] = { targets: [{ provider: 'p' }] };
  }
  gateway = await startGateway({ catalog });
});
afterAll(() => gateway.stop());
afterEach(async () => {
  await expect.poll(() => busySlots(gateway)).toBe(0);
  await untilOpen(gateway, 0);
});

test('with no runner, or none that has the backend, the answer is no_runner', async () => {
  expect(codeOf(await ask(gateway, 'p'))).toEqual([503, 'no_runner']);
  await served(['p']);
  const reply = await ask(gateway, 'other');
  expect(codeOf(reply)).toEqual([503, 'no_runner']);
  expect(reply.json().error.message).toContain('a backend named "other"');
});

test('a run waits for a slot, and the runner logs it without its content', async () => {
  const { ollama, runner } = await served(['p']);
  const first = ask(gateway, 'p', 'secret one');
  await ollama.call(0);
  const second = ask(gateway, 'p', 'secret two');
  await untilOpen(gateway, 2);
  expect(await connections(gateway)).toMatchObject([{ provider: 'p', backends: [{ name: 'b', slots: 1, busy: 1 }] }]);
  expect(ollama.calls).toHaveLength(1);
  ollama.calls[0].finish('secret three');
  (await ollama.call(1)).finish('secret four');
  expect([contentOf(await first), contentOf(await second)]).toEqual(['secret three', 'secret four']);

  const { run_id } = await gateway.recordOf(await first);
  expect(runner.logs.filter((line) => line.includes(run_id))).toEqual([expect.stringMatching(/ b: stop, \d+ ms$/)]);
  expect(runner.logs.join()).not.toContain('secret');
});

test("one token's providers share a backend's concurrency", async () => {
  const { ollama } = await served(['p', 'q']);
  const replies = [ask(gateway, 'p'), ask(gateway, 'q')];
  await expect.poll(() => busySlots(gateway)).toBe(2);
  const first = await ollama.call(0);
  expect(ollama.calls).toHaveLength(1);
  first.finish('a');
  (await ollama.call(1)).finish('b');
  expect((await Promise.all(replies)).map(contentOf).sort()).toEqual(['a', 'b']);
});

test('a caller who leaves while its run is queued has it dropped', async () => {
  const { ollama } = await served(['p']);
  const first = ask(gateway, 'p', 'first');
  await ollama.call(0);
  const leaving = new AbortController();
  ask(gateway, 'p', 'gone', { stream: true }, { signal: leaving.signal });
  await untilOpen(gateway, 2);
  leaving.abort();
  await expect
    .poll(async () => (await gateway.admin.call('listRequests')).records[0].outcome, { timeout: 20_000 })
    .toBe('cancelled');
  ollama.answer = (call) => call.finish();
  ollama.calls[0].finish();
  await first;
  await ask(gateway, 'p', 'last');
  expect(ollama.prompts()).toEqual(['first', 'last']);
});

test('a caller who leaves mid-stream ends the call to the backend', async () => {
  const { ollama } = await served(['p']);
  const pending = ask(gateway, 'p', 'hi', { stream: true }, { onData: (_, hangUp) => hangUp() });
  const call = await ollama.call(0);
  await expect.poll(() => call.closed || !call.say('tick')).toBe(true);
  expect(call.closed).toBe(true);
  expect((await gateway.recordOf(await pending)).outcome).toBe('cancelled');
});

test('a run that finds no slot in time is a queue_timeout, and never starts', async () => {
  const { ollama } = await served(['line']);
  const first = ask(gateway, 'line', 'first');
  await ollama.call(0);
  expect(codeOf(await ask(gateway, 'line', 'late'))).toEqual([504, 'queue_timeout']);
  ollama.answer = (call) => call.finish();
  ollama.calls[0].finish();
  expect((await first).status).toBe(200);
  await ask(gateway, 'line', 'last');
  expect(ollama.prompts()).toEqual(['first', 'last']);
});

test.each([
  ['never begins', 'start', () => {}, 'first_byte_timeout_s'],
  ['falls silent', 'idle', (call) => call.say('a'), 'idle_timeout_s'],
])('a backend that %s times out and is stopped', async (_, model, answer, setting) => {
  const { ollama } = await served([model]);
  ollama.answer = answer;
  const reply = await ask(gateway, model);
  expect(codeOf(reply)).toEqual([504, 'provider_timeout']);
  expect(reply.json().error.message).toContain(setting);
  await expect.poll(() => ollama.calls[0].closed).toBe(true);
});

test('a caller who stops reading holds back the backend, and no other run', async () => {
  const { ollama } = await served(['p'], 2);
  const request = http.request(`${gateway.url}/v1/chat/completions`, {
    method: 'POST',
    headers: { authorization: `Bearer ${gateway.key}`, 'content-type': 'application/json' },
  });
  request.end(JSON.stringify({ model: 'p', stream: true, messages: [{ role: 'user', content: 'hi' }] }));
  const responded = once(request, 'response');
  const call = await ollama.call(0);
  const line = `${JSON.stringify({ message: { content: 'x'.repeat(50_000) } })}\n`;
  const flow = pour(call.response, line, 2000);
  await responded;
  expect(await flow.stalledAtBytes()).toBeLessThan(40e6);

  ollama.answer = (next) => next.finish('unhindered');
  expect(contentOf(await ask(gateway, 'p'))).toBe('unhindered');
  request.destroy();
  await expect.poll(() => call.closed).toBe(true);
});

test('200 streams at once each get their own reply', async () => {
  const { ollama } = await served(['p'], 200);
  ollama.answer = (call) => {
    call.say(`<${call.prompt}>`);
    if (ollama.calls.length === 200) for (const each of ollama.calls) each.finish(`</${each.prompt}>`);
  };
  const replies = await Promise.all(Array.from({ length: 200 }, (_, i) => ask(gateway, 'p', `${i}`, { stream: true })));
  for (const [i, { text }] of replies.entries()) {
    expect(text.match(/<\/?\d+>|\[DONE\]/g)).toEqual([`<${i}>`, `</${i}>`, '[DONE]']);
  }
});

test('a 4 MB prompt arrives whole', async () => {
  const { ollama } = await served(['p']);
  ollama.answer = (call) => call.finish('read');
  const prompt = '한글 "text" 🌍\n'.repeat(220_000);
  expect(contentOf(await ask(gateway, 'p', prompt))).toBe('read');
  expect(ollama.calls[0].prompt === prompt).toBe(true);
});

test('a runner that follows Ollama serves a model with or without :latest, and those pulled later', async () => {
  const ollama = await startScriptedOllama();
  ollama.models = ['llama3.2:latest'];
  ollama.answer = (call) => call.finish(call.model);
  untilTestEnds(gateway, await connectRunner(gateway, { providers: ['p'], ollamaUrl: ollama.url }));
  for (const model of ['llama3.2', 'llama3.2:latest']) expect(contentOf(await ask(gateway, model))).toBe('llama3.2');
  expect(codeOf(await ask(gateway, 'qwen3:8b'))).toEqual([503, 'no_runner']);
  ollama.models.push('qwen3:8b');
  await expect
    .poll(async () => (await connections(gateway))[0].backends)
    .toMatchObject([{ name: 'llama3.2', alias: 'llama3.2:latest' }, { name: 'qwen3:8b' }]);
  expect(contentOf(await ask(gateway, 'qwen3:8b'))).toBe('qwen3:8b');
});

test('a pool that wakes from hibernation still knows its runner', async () => {
  const { ollama, runner } = await served(['p']);
  ollama.answer = (call) => call.finish('awake');
  const before = await connections(gateway);
  await gateway.runtime.miniflare.unsafeEvictDurableObject('iop', 'RunnerPool', { name: 'p', webSockets: 'hibernate' });
  expect(contentOf(await ask(gateway, 'p'))).toBe('awake');
  await expect.poll(() => connections(gateway)).toEqual(before);
  expect(runner.logs.filter((line) => line.includes('connected'))).toHaveLength(1);
});
