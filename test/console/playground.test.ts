import * as fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { requestBody } from '../../src/console/pages/playground/request.ts';
import { noLlama, startLlama } from '../support/engines.ts';
import { ADMIN_TOKEN } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { beginStream, chunk, DONE, replyEndlessly, replyJson, replyStream, USAGE } from '../support/provider.ts';
import { noChromium } from './browser.ts';
import { consoleSuite, press, READ_TOKEN, textOf } from './harness.ts';

async function say(page, text) {
  await page.getByLabel('Message').fill(text);
  await page.keyboard.press('Enter');
}

const lastReply = (page) => page.getByRole('article').last();

describe.skipIf(noChromium)('the playground', () => {
  const suite = consoleSuite();

  async function openWithKey(key = suite.gateway.key) {
    const page = await suite.open('#/playground?model=m', { token: READ_TOKEN });
    await page.getByLabel('Caller key').fill(key);
    await press(page, 'Use key');
    return page;
  }

  test('makes a short-lived key, shows each chunk as it comes, and links to the record', async () => {
    const rest = Promise.withResolvers();
    suite.provider.reply = async (response) => {
      beginStream(response).write(chunk({ reasoning_content: 'Let me think.' }) + chunk({ content: '<i>First</i>' }));
      await rest.promise;
      response.end(chunk({ content: ' and last' }, 'stop', { usage: USAGE }) + DONE);
    };
    const page = await suite.open('#/playground');
    await press(page, 'Make a one-hour key');
    await say(page, 'Hello there');
    await textOf(lastReply(page)).toBe('m Reasoning Let me think. <i>First</i>');
    rest.resolve();
    await textOf(lastReply(page)).toMatch(/and last .*7 in, 3 out/);

    await page.getByRole('link', { name: 'Open the record' }).click();
    await textOf(page.getByRole('dialog')).toMatch(/playground-.*user «11 latin»/);
    await page.goBack();
    await textOf(lastReply(page)).toContain('and last');
    const { keys } = await suite.gateway.admin.call('listKeys');
    const { expires_at } = keys.find(({ name }) => name.startsWith('playground-'));
    expect((Date.parse(expires_at) - Date.now()) / 3_600_000).toBeCloseTo(1, 1);
  });

  test.skipIf(noLlama)('streams a reply from a real llama-server', async () => {
    const llama = await startLlama();
    onTestFinished(() => llama.stop());
    const { catalog } = await suite.gateway.admin.call('getCatalog');
    catalog.providers.llama = { type: 'openai', url: llama.url, engine: 'llamacpp' };
    catalog.models.tiny = { targets: [{ provider: 'llama' }] };
    await suite.gateway.apply(catalog);
    const page = await openWithKey(await suite.gateway.newKey('tiny only', { models: ['tiny'] }));
    await press(page, 'Off');
    await say(page, 'Hello');
    await textOf(lastReply(page)).toMatch(/^tiny (?!Reasoning).+ llama \d+ in, \d+ out/);
    expect(await page.getByRole('alert').count()).toBe(0);
  });

  test('the admin token is not taken as a caller key', async () => {
    const page = await openWithKey(ADMIN_TOKEN);
    await textOf(page.getByRole('alert')).toContain('HTTP 401');
  });

  test('a key revoked meanwhile is refused with no link to a record, and can be changed', async () => {
    const page = await openWithKey(await suite.gateway.newKey('short-lived'));
    await page.getByLabel('Message').waitFor();
    await suite.gateway.admin.call('revokeKey', { params: { name: 'short-lived' } });
    await say(page, 'Still there?');
    await textOf(lastReply(page)).toMatch(/HTTP 401: (?!.*Open the record).*Request body$/);
    await press(page, 'Change key');
    await page.getByLabel('Caller key').waitFor();
  });

  test('stopping ends the call at the provider and keeps the text so far', async () => {
    suite.provider.reply = replyEndlessly;
    const page = await openWithKey();
    await say(page, 'Go on');
    await textOf(lastReply(page)).toContain('tick');
    await press(page, 'Stop');
    await until('the provider to be left', () => suite.provider.seen[0].closed);
    await textOf(lastReply(page)).toMatch(/tick Stopped .*~\d+ out/);
  });

  test('extra fields reach the provider as typed, with the conversation so far', async () => {
    const page = await openWithKey();
    const typed = '"seed": 12345678901234567890, "top_p": 1.0, "stream": false';
    await page.getByLabel('Extra fields').fill(`{${typed}}`);
    await page.getByLabel('System prompt').fill('Be brief');
    await say(page, 'one');
    await textOf(lastReply(page)).toMatch(/hello .*Open the record/);
    await say(page, 'two');
    const { text } = await until('the second call', () => suite.provider.seen[1]);
    expect(text).toContain(typed);
    expect(JSON.parse(text).messages.map(({ content }) => content)).toEqual(['Be brief', 'one', 'hello', 'two']);
  });

  test('fields that are not a JSON object send nothing and lose nothing', async () => {
    const page = await openWithKey();
    for (const [fields, message] of [
      ['{top_k: 1}', 'not valid JSON'],
      ['[1]', 'one JSON object'],
    ]) {
      await page.getByLabel('Extra fields').fill(fields);
      await say(page, 'kept');
      await textOf(page.getByRole('alert')).toContain(message);
    }
    expect(await page.getByLabel('Message').inputValue()).toBe('kept');
    expect(suite.provider.seen).toEqual([]);
  });

  test("a provider's refusal, an error in a stream and a stream cut short are each shown", async () => {
    const page = await openWithKey();
    for (const [reply, message] of [
      [replyJson({ error: { message: 'top_k is unknown' } }, 400), 'HTTP 400: top_k is unknown'],
      [replyStream(chunk({ content: 'a' }), 'data: {"error":{"message":"engine died"}}\n\n'), 'engine died'],
      [replyStream(chunk({ content: 'b' })), 'broke off'],
    ]) {
      suite.provider.reply = reply;
      await say(page, 'try');
      await textOf(lastReply(page)).toMatch(new RegExp(`${message}.*Open the record`));
    }
  });
});

test("any JSON object of extra fields is laid over the playground's own", async () => {
  const name = fc.oneof(fc.constantFrom('model', 'stream', 'messages', 'think'), fc.string());
  const messages = [{ role: 'user', content: 'hi' }];
  const property = fc.property(
    fc.dictionary(name, fc.jsonValue()),
    fc.constantFrom('', '\uFEFF', ' \r\n'),
    (object, lead) => {
      const typed = JSON.stringify(object, null, 2);
      const body = requestBody({ model: 'm', system: '', think: 'off', fields: lead + typed }, messages);
      expect(JSON.parse(body)).toEqual({ model: 'm', messages, stream: true, think: false, ...JSON.parse(typed) });
    },
  );
  await fc.assert(property, { seed: 1 });
});
