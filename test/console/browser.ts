import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';
import { isMissing } from '../support/engines.ts';
import { ADMIN_TOKEN } from '../support/gateway.ts';

const onPath = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
  process.env.PATH.split(delimiter).map((folder) => join(folder, name)),
);
const CHROMIUM = process.env.IOP_CHROMIUM ?? onPath.find(existsSync) ?? 'chromium';

export const noChromium = isMissing(CHROMIUM);

export const launchBrowser = () =>
  chromium.launch({
    executablePath: CHROMIUM,
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-first-run',
      '--disable-background-networking',
      '--disable-component-update',
      '--disable-sync',
    ],
  });

/**
 * A fresh profile's tab on the console, signed in unless `token` is null. Other options are Playwright's.
 * `page.faults` collects what must never happen: a script error, a breach of the content policy, a request elsewhere.
 */
export async function openConsole(browser, gateway, { hash = '', token = ADMIN_TOKEN, ...options } = {}) {
  const context = await browser.newContext({
    viewport: { width: 1360, height: 860 },
    timezoneId: 'UTC',
    reducedMotion: 'reduce',
    ...options,
  });
  context.setDefaultTimeout(30_000);
  const page = Object.assign(await context.newPage(), { faults: [], urls: [] });
  page.on('pageerror', (error) => page.faults.push(error.message));
  page.on('console', (message) => {
    // Chromium logs each refused API call, and showing those is the console's job.
    const refusedCall = message.text().startsWith('Failed to load resource') && message.location().url.includes('/v1/');
    if (message.type() === 'error' && !refusedCall) page.faults.push(message.text());
  });
  page.on('request', (request) => {
    page.urls.push(request.url());
    if (new URL(request.url()).origin !== gateway.url) page.faults.push(`a request to ${request.url()}`);
  });
  await page.addInitScript(() =>
    addEventListener('securitypolicyviolation', (event) => console.error(`breach of ${event.violatedDirective}`)),
  );
  await page.goto(`${gateway.url}/console${hash}`);
  if (token !== null) {
    await signIn(page, token);
    await page.getByRole('navigation', { name: 'Pages' }).waitFor();
  }
  return page;
}

export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}
