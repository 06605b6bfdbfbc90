import { afterAll, afterEach, beforeAll, expect, vi } from 'vitest';
import { catalogFor } from '../support/provider.ts';
import { useGateway } from '../support/suite.ts';
import { launchBrowser, openConsole } from './browser.ts';

export const READ_TOKEN = 'test-read-token-0123456789';

function catalog(provider) {
  const { providers, models } = catalogFor(provider, { price: { input: 1000, output: 2000 } });
  return { providers: { ...providers, office: { type: 'runner' } }, models };
}

/**
 * Gives a suite a gateway with the priced model `m`, its scripted provider and a browser, and fails any test in
 * which a page that `open` made had a fault. `settings` are added to the catalog.
 */
export function consoleSuite(settings = {}) {
  // A browser beside workerd is slow on a small, busy machine.
  vi.setConfig({ testTimeout: 90_000 });
  const pages = [];
  const suite = useGateway({
    catalog: (provider) => ({ ...catalog(provider), ...settings }),
    secrets: { IOP_READ_TOKEN: READ_TOKEN },
  });
  suite.open = async (hash, options) => {
    pages.push(await openConsole(suite.browser, suite.gateway, { hash, ...options }));
    return pages.at(-1);
  };
  beforeAll(async () => {
    suite.browser = await launchBrowser();
  });
  afterEach(async () => {
    const used = pages.splice(0);
    const faults = used.flatMap((page) => page.faults);
    await Promise.all(used.map((page) => page.context().close()));
    expect(faults).toEqual([]);
  });
  afterAll(() => suite.browser?.close());
  return suite;
}

/** Polls a locator's text, with its whitespace folded. */
export const textOf = (locator) =>
  expect.poll(async () => (await locator.innerText()).replace(/\s+/g, ' '), { timeout: 20_000, interval: 100 });

export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();

export const rowWith = (page, text) => page.getByRole('row').filter({ hasText: text });

export async function downloaded(page, button) {
  const [download] = await Promise.all([page.waitForEvent('download'), press(page, button)]);
  return Buffer.concat(await (await download.createReadStream()).toArray()).toString();
}
