import { describe, expect, test } from 'vitest';
import { until } from '../support/http.ts';
import { chunk, completion, DONE, replyEndlessly, replyJson, replyStream } from '../support/provider.ts';
import { noChromium } from './browser.ts';
import { consoleSuite, downloaded, press, rowWith, textOf } from './harness.ts';

const said = (content, fields) => ({ messages: [{ role: 'user', content }], ...fields });
const toolCall = (name, args) => ({ id: name, type: 'function', function: { name, arguments: args } });
const callingTools = (content, ...tool_calls) =>
  replyJson(completion('', { choices: [{ index: 0, message: { content, tool_calls }, finish_reason: 'tool_calls' }] }));

describe.skipIf(noChromium)('traffic in the console', () => {
  // Rows are found by their prompts.
  const suite = consoleSuite({ preview: 'text' });
  const send = async (content, fields, options) =>
    suite.gateway.recordOf(await suite.gateway.chat('m', said(content, fields), options));

  test('reported and estimated tokens are apart in the overview, the usage and its CSV', async () => {
    const key = await suite.gateway.newKey('bot', { team: 'search' });
    await send('counted', {}, { key });
    suite.provider.reply = replyStream(chunk({ content: 'a reply with no usage' }), chunk({}, 'stop'), DONE);
    const { usage } = await send('guessed', { stream: true }, { key });
    const [input, output] = [usage.input_tokens.value, usage.output_tokens.value];

    const page = await suite.open();
    const chart = page.getByRole('region', { name: 'Output tokens' });
    await textOf(chart).toContain(`Reported 3 Estimated ~${output}`);
    await chart.getByRole('slider').press('Home');
    await textOf(chart).toMatch(/\d\d:\d\d – \d\d:\d\d Reported 0 Estimated 0/);

    await page.getByRole('link', { name: 'Usage' }).click();
    await press(page, 'Team');
    await page.getByLabel('Then by').selectOption('model');
    await textOf(rowWith(page, 'search')).toContain(`search m 2 – 7 ~${input} – 3 ~${output} $0.01 ~$`);
    expect(page.url()).toContain('#/usage?by=team%2Cmodel');
    expect(await downloaded(page, 'Download CSV')).toMatch(/^\W?team,model,.*input_tokens_estimated.*\s+search,m,2,/);

    await page.getByRole('link', { name: 'search' }).click();
    await textOf(rowWith(page, 'guessed')).toContain(`~${input} ~${output}`);
    await textOf(rowWith(page, 'counted')).toContain('counted 7 3');
  });

  test('a request appears while it runs, and then with its outcome', async () => {
    const page = await suite.open('#/requests');
    suite.provider.reply = replyEndlessly;
    const caller = new AbortController();
    const key = await suite.gateway.newKey('watcher');
    const reply = suite.gateway.chat('m', { stream: true }, { key, signal: caller.signal });
    await textOf(rowWith(page, 'watcher')).toContain('Running');
    caller.abort();
    await reply;
    await textOf(rowWith(page, 'watcher')).toContain('Cancelled');
  });

  test('filters live in the URL, and the export follows them', async () => {
    suite.provider.reply = replyJson({ error: { message: 'out of memory' } }, 500);
    const failed = await send('doomed');
    const page = await suite.open('#/requests');
    await page.getByLabel('Outcome').selectOption('provider_error');
    await page.reload();
    await textOf(page.locator('tbody')).toContain('Provider error HTTP 500');
    expect(await page.locator('tbody tr').count()).toBe(1);
    expect(JSON.parse(await downloaded(page, 'Download JSONL'))).toEqual(failed);

    await press(page, 'More filters');
    await page.getByLabel('Task ID').fill('no & such = task');
    await press(page, 'Apply');
    await textOf(page.getByRole('main')).toMatch(/Task ID: no & such = task.*No request matches/);
    await page.evaluate(() => location.assign('#/requests?since=yesterday'));
    await textOf(page.getByRole('alert')).toContain('since:');
  });

  test("one request shows its attempts, its counts' sources and each tool call's verdict", async () => {
    suite.provider.reply = callingTools(null, toolCall('whole', '{"a":1}'), toolCall('cut', '{"a":'));
    const { id } = await send('use tools');
    const page = await suite.open('#/requests?bad_tool_calls=true');
    await rowWith(page, 'Bad tool call').getByText('use tools').click();
    const part = (name) => page.getByRole('dialog', { name: id }).getByRole('region', { name });
    await textOf(part('Attempts')).toContain('p HTTP 200');
    await textOf(part('Timing')).toMatch(/First byte [\d.]+ m?s Total [\d.]+ m?s/);
    await textOf(part('Usage')).toMatch(/Input tokens 7 Provider-reported.*Reasoning – Not known/);
    await textOf(part('Tool calls')).toMatch(/whole .* Valid JSON .* cut .* Invalid JSON/);
    await page.keyboard.press('Escape');
    await expect.poll(() => page.url()).toMatch(/#\/requests\?bad_tool_calls=true$/);

    await page.locator('.row-link').press('Enter');
    await part('Usage').waitFor();
    await page.keyboard.press('Escape');
    await expect.poll(() => page.locator('.row-link:focus').count()).toBe(1);
  });

  test('markup from a caller or a provider stays text', async () => {
    const markup = (word) => `<b id=injected>${word}</b>`;
    suite.provider.reply = callingTools(markup('reply'), toolCall(markup('tool'), markup('arguments')));
    const metadata = { workspace: markup('workspace'), task_id: markup('task'), principal: markup('principal') };
    const { id } = await send(markup('prompt'), { metadata }, { headers: { 'user-agent': markup('agent') } });
    const page = await suite.open(`#/requests/${id}`);
    for (const word of ['prompt', 'reply', 'tool', 'arguments', 'workspace', 'task', 'principal', 'agent']) {
      await textOf(page.getByRole('dialog')).toContain(markup(word));
    }
    expect(await page.locator('#injected').count()).toBe(0);
    await page.evaluate(() => location.assign('#/usage?by=workspace'));
    await textOf(page.getByRole('table', { name: 'Usage' })).toContain(markup('workspace'));
    expect(await page.locator('#injected').count()).toBe(0);
  });

  test('older requests are a page away', async () => {
    const key = await suite.gateway.newKey('busy');
    await Promise.all(Array.from({ length: 53 }, () => send('again', {}, { key })));
    const page = await suite.open('#/requests?key=busy');
    await page.getByRole('link', { name: 'Older' }).click();
    await expect.poll(() => page.locator('tbody tr').count()).toBe(3);
  });

  test('polling stops while the tab is hidden, and catches up when it is shown', async () => {
    const page = await suite.open('#/keys');
    await page.clock.install();
    await page.evaluate(() => location.assign('#/requests'));
    await page.locator('.request-list').waitFor();
    const setHidden = (value) =>
      page.evaluate((value) => {
        Object.defineProperty(document, 'hidden', { value, configurable: true });
        document.dispatchEvent(new Event('visibilitychange'));
      }, value);
    const polls = () => page.urls.filter((url) => url.includes('/admin/v1/requests')).length;

    await setHidden(true);
    await send('while away');
    const before = polls();
    await page.clock.runFor(60_000);
    expect(polls()).toBe(before);
    await setHidden(false);
    await rowWith(page, 'while away').waitFor();
  });

  test('when the gateway cannot be reached, what was loaded stays and is marked', async () => {
    await send('still here');
    const page = await suite.open('#/requests');
    await rowWith(page, 'still here').waitFor();
    await page.route('**/admin/v1/**', (route) => route.abort());
    await textOf(page.getByRole('alert')).toMatch(/cannot be reached.*out of date/);
    expect(await rowWith(page, 'still here').count()).toBe(1);
    await page.unrouteAll();
    await until('the warning to go', async () => !(await page.getByRole('alert').count()));
  });
});
