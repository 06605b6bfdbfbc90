import { describe, expect, test } from 'vitest';
import { connectRunner } from '../support/runner.ts';
import { noChromium } from './browser.ts';
import { consoleSuite, press, rowWith, textOf } from './harness.ts';

async function takeSecret(page) {
  const secret = await page.getByRole('figure', { name: 'Secret' }).locator('pre').innerText();
  await press(page, 'Done');
  return secret;
}

describe.skipIf(noChromium)('managing a gateway from the console', () => {
  const suite = consoleSuite();
  const statusWith = async (key) => (await suite.gateway.chat('m', {}, { key })).status;
  const keyNamed = async (name) => (await suite.gateway.admin.call('listKeys')).keys.find((key) => key.name === name);

  test('a new key works, has the limits given, and shows its budget in use', async () => {
    const page = await suite.open('#/keys', { timezoneId: 'Asia/Tokyo' });
    await press(page, 'New key');
    await page.keyboard.type('chat app');
    await page.getByLabel('m', { exact: true }).check();
    await page.getByLabel('Requests a minute').fill('60');
    await page.getByLabel('Budget in tokens').fill('50000');
    await page.getByLabel('Budgets start again').selectOption('month');
    await page.getByLabel('Expires').fill('2099-01-01T09:00');
    await press(page, 'Make key');
    const key = await takeSecret(page);

    const made = await keyNamed('chat app');
    expect(made).toMatchObject({ models: ['m'], rpm: 60, tpm: null, team: null, budget_tokens: 50_000 });
    expect(Date.parse(made.expires_at)).toBe(Date.parse('2099-01-01T00:00Z'));
    await suite.gateway.recordOf(await suite.gateway.chat('m', {}, { key }));
    await page.reload();
    await textOf(rowWith(page, 'chat app')).toContain('60 requests/min 10 of 50K tokens this month');
    expect(await page.content()).not.toContain(key);
  });

  test('a credit lowers what a key has spent, and shows under Usage', async () => {
    const key = await suite.gateway.newKey('overcharged', { budget_tokens: 10 });
    expect([await statusWith(key), await statusWith(key)]).toEqual([200, 429]);
    const page = await suite.open('#/keys');
    await press(page, 'Credit overcharged');
    await page.getByLabel('Tokens', { exact: true }).fill('4');
    await page.keyboard.press('Enter');
    await textOf(rowWith(page, 'overcharged')).toContain('6 of 10 tokens');
    await textOf(rowWith(await suite.open('#/usage'), 'overcharged')).toMatch(/4 tokens.*6 tokens/);
  });

  test('a refused key keeps what was typed', async () => {
    const page = await suite.open('#/keys');
    await press(page, 'New key');
    await page.getByLabel('Name').fill('test');
    await page.getByLabel('Team', { exact: true }).fill('platform');
    await press(page, 'Make key');
    await textOf(page.getByRole('dialog').getByRole('alert')).toContain('test');
    expect(await page.getByLabel('Team', { exact: true }).inputValue()).toBe('platform');
  });

  test('an edit changes only the fields that were touched', async () => {
    await suite.gateway.newKey('revised', {
      rpm: 5,
      tpm: 900,
      period: 'day',
      models: ['m'],
      expires_at: '2099-01-01T00:00:42Z',
    });
    const page = await suite.open('#/keys');
    await press(page, 'Edit revised');
    await suite.gateway.admin.call('updateKey', { params: { name: 'revised' }, body: { concurrency: 3 } });
    const before = await keyNamed('revised');
    await page.getByLabel('Requests a minute').clear();
    await page.getByLabel('Budget in USD').fill('2.5');
    await press(page, 'Save');
    await textOf(rowWith(page, 'revised')).toContain('$0.00 of $2.50 today');
    expect(await keyNamed('revised')).toEqual({ ...before, rpm: null, budget_usd: 2.5 });
  });

  test('rotating replaces the secret, and revoking ends it', async () => {
    const old = await suite.gateway.newKey('leaked');
    const page = await suite.open('#/keys');
    await press(page, 'Rotate leaked');
    await page.getByLabel('The old secret keeps working').selectOption('Not at all');
    await press(page, 'Rotate');
    const fresh = await takeSecret(page);
    expect([await statusWith(old), await statusWith(fresh)]).toEqual([401, 200]);

    await press(page, 'Revoke leaked');
    await press(page, 'Revoke');
    await rowWith(page, 'leaked').waitFor({ state: 'detached' });
    expect(await statusWith(fresh)).toBe(401);
    await page.getByRole('button', { name: /^Inactive/ }).click();
    await textOf(rowWith(page, 'leaked')).toContain('Revoked');
  });

  test('draining warns of the models left unserved, and resuming undoes it', async () => {
    const page = await suite.open('#/providers');
    const card = page.getByRole('region', { name: 'p', exact: true });
    await textOf(card).toContain('Up');
    await press(card, 'Drain');
    await textOf(page.getByRole('dialog')).toContain('No other provider is up for m');
    await press(page.getByRole('dialog'), 'Drain');
    await textOf(card).toContain('Drained');
    await expect.poll(() => statusWith(suite.gateway.key)).toBe(503);
    await press(card, 'Resume');
    await expect.poll(() => statusWith(suite.gateway.key)).toBe(200);
  });

  test('the checks put a provider with no runner first', async () => {
    const page = await suite.open('#/providers');
    await textOf(page.getByRole('region', { name: 'office' })).toContain('Down');
    await press(page, 'Check each hop');
    await textOf(page.getByRole('table', { name: 'Checks' }).locator('tbody')).toMatch(/^office Runner Fail/);
  });

  test('runners are listed with their backends, made and revoked', async () => {
    const config = { backends: { shout: { adapter: 'command', command: ['cat'], concurrency: 2 } } };
    const runner = await connectRunner(suite.gateway, { providers: ['office'], config });
    const page = await suite.open('#/providers');
    await textOf(rowWith(page, runner.name)).toMatch(/Connected.*shout by command, 0 of 2 slots busy/);
    await runner.stop();

    await press(page, 'New runner');
    await page.getByLabel('Name').fill('laptop');
    await page.getByRole('checkbox', { name: 'office' }).check();
    await press(page, 'Make token');
    expect(await takeSecret(page)).toMatch(/^\S{32,}$/);
    await textOf(rowWith(page, 'laptop')).toContain('Offline office');
    await press(page, 'Revoke laptop');
    await press(page, 'Revoke');
    await rowWith(page, 'laptop').waitFor({ state: 'detached' });
  });
});
