import { describe, expect, test } from 'vitest';
import { ADMIN_TOKEN } from '../support/gateway.ts';
import { newRunnerToken } from '../support/runner.ts';
import { noChromium, signIn } from './browser.ts';
import { consoleSuite, press, READ_TOKEN, rowWith, textOf } from './harness.ts';

const PAGES = ['Overview', 'Requests', 'Usage', 'Providers', 'Keys', 'Playground'];

async function visit(page, name) {
  await page.getByRole('navigation', { name: 'Pages' }).getByRole('link', { name }).press('Enter');
  await page.getByRole('heading', { level: 1, name }).waitFor();
  await expect.poll(() => page.locator('[aria-busy=true]').count()).toBe(0);
}

describe.skipIf(noChromium)('getting into the console', () => {
  const suite = consoleSuite();
  const get = (path, headers) => fetch(suite.gateway.url + path, { redirect: 'manual', headers });

  test('the root leads to a page whose policy allows only its own origin', async () => {
    for (const path of ['/', '/console/']) expect((await get(path)).headers.get('location')).toBe('/console');
    const policy = (await get('/console')).headers.get('content-security-policy');
    expect(policy).toContain("default-src 'none'");
    expect(policy).toContain("frame-ancestors 'none'");
    expect(policy).not.toMatch(/unsafe|\*|https?:|data:/);
    expect((await get('/console/missing.js')).status).toBe(404);
  });

  test('a browser that has the current script is not sent it again', async () => {
    const { headers } = await get('/console/main.js');
    expect(headers.get('cache-control')).toBe('no-cache');
    expect((await get('/console/main.js', { 'if-none-match': headers.get('etag') })).status).toBe(304);
  });

  test('a wrong token is refused, and the right one opens the linked page', async () => {
    const page = await suite.open('#/keys', { token: null });
    await signIn(page, suite.gateway.key);
    await textOf(page.getByRole('alert')).toContain('not the admin token');
    await signIn(page, '“quoted”');
    await textOf(page.getByRole('alert')).toContain('characters that no token has');
    await signIn(page, ` ${ADMIN_TOKEN} `);
    await rowWith(page, 'test').waitFor();
  });

  test('the token outlasts a reload, is kept for the tab alone, and goes at sign-out', async () => {
    const page = await suite.open();
    await page.reload();
    await page.getByRole('heading', { name: 'Overview' }).waitFor();
    expect(JSON.stringify([await page.context().storageState(), page.urls, page.url()])).not.toContain(ADMIN_TOKEN);
    await press(page, 'Sign out');
    await page.getByLabel('Token').waitFor();
    expect(await page.evaluate(() => sessionStorage.length)).toBe(0);
  });

  test('a token that stops working leads back to sign-in', async () => {
    const page = await suite.open();
    await page.route('**/admin/v1/**', (route) => route.continue({ headers: { authorization: 'Bearer replaced' } }));
    await page.evaluate(() => location.assign('#/keys'));
    await textOf(page.getByRole('alert')).toContain('no longer works');
  });

  test('before any traffic, the pages say what to do next', async () => {
    const page = await suite.open();
    await textOf(page.getByRole('main')).toMatch(/No requests in the last 24 hours.*curl http/);
    await visit(page, 'Requests');
    await textOf(page.getByRole('main')).toMatch(/No requests yet.*curl http/);
    await page.evaluate(() => location.assign('#/constructor'));
    await textOf(page.getByRole('main')).toContain('no such page');
  });

  test('every page opens by keyboard and fits a phone', async () => {
    await suite.gateway.recordOf(await suite.gateway.chat('m', { user: 'long-name-'.repeat(12) }));
    const page = await suite.open('', { viewport: { width: 360, height: 720 } });
    for (const name of PAGES) {
      await visit(page, name);
      expect(await page.title()).toBe(`${name} · IOP`);
      expect(await page.getByRole('alert').count(), name).toBe(0);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), name).toBe(360);
    }
  });

  test('the theme follows the system until one is chosen', async () => {
    const page = await suite.open('', { colorScheme: 'dark' });
    const isDark = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
    expect(await isDark()).toBe(true);
    await press(page, 'Theme: system. Change to light');
    await page.reload();
    expect(await isDark()).toBe(false);
  });

  test('the read-only token sees every page, and no control that changes anything', async () => {
    await newRunnerToken(suite.gateway, ['office']);
    const changing = /^(New|Edit|Rotate|Revoke |Drain|Resume|Check|Make)/;
    async function controlsSeenBy(token) {
      const page = await suite.open('', { token });
      const found = [];
      for (const name of PAGES) {
        await visit(page, name);
        expect(await page.getByRole('alert').count(), name).toBe(0);
        found.push(...(await page.getByRole('button', { name: changing }).allInnerTexts()));
      }
      return found;
    }
    expect(await controlsSeenBy(ADMIN_TOKEN)).toEqual(expect.arrayContaining(['Drain', 'New runner', 'Edit']));
    expect(await controlsSeenBy(READ_TOKEN)).toEqual([]);
  });
});
