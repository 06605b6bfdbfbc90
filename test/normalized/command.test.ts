import { once } from 'node:events';
import { existsSync, rmSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { temporaryDir } from '../support/gateway.ts';
import { ASK, HI, startNormalized } from '../support/normalized.ts';
import { busySlots } from '../support/runner.ts';

const dir = temporaryDir();
const command = (...words) => ({ adapter: 'command', command: words });
const endless = command('yes', 'a line of a reply that never ends');
const gateway = await startNormalized({
  shout: command('tr', 'a-z', 'A-Z'),
  endless,
  // Each run leaves a file named by its prompt.
  slow: command('sh', '-c', `touch "${dir}/$(cat)"; echo started; sleep 60`),
});
afterAll(async () => {
  await gateway.stop();
  rmSync(dir, { recursive: true });
});

const says = (content) => ({ messages: [{ role: 'user', content }] });

test('a command answers the official SDKs, streamed or not', async () => {
  const { openai, anthropic } = gateway;
  const model = 'shout';
  const texts = [
    (await openai.chat.completions.create({ model, messages: HI, temperature: 0.7 })).choices[0].message.content,
    await openai.chat.completions.stream({ model, messages: HI }).finalContent(),
    (await openai.responses.create({ model, input: 'hi' })).output_text,
    (await openai.responses.stream({ model, input: 'hi' }).finalResponse()).output[0].content[0].text,
    (await anthropic.messages.create({ model, ...ASK.messages })).content[0].text,
    await anthropic.messages.stream({ model, ...ASK.messages }).finalText(),
  ];
  expect(texts).toEqual(Array(6).fill('HI'));
});

test('a prompt stays text, and the counts of a command are marked as estimates', async () => {
  const reply = await gateway.chat('shout', says('--flags $(id) @file /command'));
  const { choices, usage } = reply.json();
  expect(choices[0].message.content).toBe('--FLAGS $(ID) @FILE /COMMAND');
  expect((await gateway.recordOf(reply)).usage.total_tokens).toEqual({
    value: usage.total_tokens,
    source: 'estimated',
  });
});

test("a backend's refusal names the field as the caller's API spells it", async () => {
  const reply = await gateway.post('responses', {
    model: 'shout',
    input: 'hi',
    text: { format: { type: 'json_object' } },
  });
  expect([reply.status, reply.json().error.param]).toEqual([400, 'text.format']);
});

test('Messages names the stop sequence that ended a command', async () => {
  const message = await gateway.anthropic.messages.create({ model: 'shout', ...ASK.messages, stop_sequences: ['I'] });
  expect(message).toMatchObject({ content: [{ text: 'H' }], stop_reason: 'stop_sequence', stop_sequence: 'I' });
});

test('a reply that never ends is stopped at the size limit', async () => {
  const reply = await gateway.chat('endless');
  expect([reply.status, reply.json().error.message]).toEqual([502, expect.stringContaining('16 MiB')]);
  await expect.poll(() => busySlots(gateway)).toBe(0);
});

test('a caller who leaves while queued is never run, and one who leaves a run ends it', async () => {
  const running = Promise.withResolvers();
  const first = gateway.chat(
    'slow',
    { ...says('first'), stream: true },
    { onData: (_, hangUp) => running.resolve(hangUp) },
  );
  const leaveFirst = await running.promise;
  const queued = await gateway.chat('slow', { ...says('second'), stream: true }, { onData: (_, hangUp) => hangUp() });
  expect(await gateway.recordOf(queued)).toMatchObject({
    outcome: 'cancelled',
    usage: { total_tokens: { value: null } },
  });

  leaveFirst();
  expect((await gateway.recordOf(await first)).outcome).toBe('cancelled');
  await expect.poll(() => busySlots(gateway)).toBe(0);
  expect(['first', 'second'].map((name) => existsSync(join(dir, name)))).toEqual([true, false]);
});

test('a caller who stops reading is dropped, and the slot comes back', async () => {
  const impatient = await startNormalized({ endless }, { provider: { idle_timeout_s: 2 } });
  const headers = { authorization: `Bearer ${impatient.key}` };
  const request = http.request(`${impatient.url}/v1/chat/completions`, { method: 'POST', headers });
  onTestFinished(() => request.destroy() && impatient.stop());
  const [unread] = await once(
    request.end(JSON.stringify({ model: 'endless', messages: HI, stream: true })),
    'response',
  );
  // The run makes no progress either, and whichever timer fires first ends it.
  expect((await impatient.recordOf(unread)).error.message).toContain('idle_timeout_s');
  await expect.poll(() => busySlots(impatient)).toBe(0);
});
