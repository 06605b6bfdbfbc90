import { describe, expect, test } from 'vitest';
import { noChromium } from './browser.ts';
import { consoleSuite, press, textOf } from './harness.ts';

describe.skipIf(noChromium)("the console's key form", () => {
  const suite = consoleSuite();

  test('says which models a budget in USD rules out, before the key is made', async () => {
    const { catalog } = await suite.gateway.admin.call('getCatalog');
    await suite.gateway.apply({
      ...catalog,
      models: { ...catalog.models, bare: { targets: catalog.models.m.targets } },
    });
    const page = await suite.open('#/keys');
    await press(page, 'New key');
    const warning = page.getByRole('dialog').getByText('no price');
    await page.getByLabel('bare', { exact: true }).waitFor();
    expect(await warning.count()).toBe(0);
    await page.getByLabel('Budget in USD').pressSequentially('2.5');
    await textOf(warning).toContain('is refused with 429 on bare, which has no price');
    await page.getByLabel('m', { exact: true }).check();
    await warning.waitFor({ state: 'detached' });

    await page.getByLabel('Name').fill('budgeted');
    await press(page, 'Make key');
    await press(page, 'Done');
    const { keys } = await suite.gateway.admin.call('listKeys');
    expect(keys.find(({ name }) => name === 'budgeted')).toMatchObject({ budget_usd: 2.5, models: ['m'] });
  });
});
