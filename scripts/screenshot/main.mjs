// Makes docs/console.png: npm run screenshot
// Given a folder, it puts every page there instead, in light, in dark and at phone width, to review a change by eye.
import { join } from 'node:path';
import { launchBrowser, openConsole } from '../../test/console/browser.ts';
import { startDemo } from './demo.mjs';

const LOOKS = {
  light: { colorScheme: 'light' },
  dark: { colorScheme: 'dark' },
  phone: { viewport: { width: 390, height: 844 }, deviceScaleFactor: 2, hasTouch: true, isMobile: true },
};

const press = (name) => (page) => page.getByRole('button', { name }).first().click();
const openFirstRow = (page) => page.locator('.row-link').first().click();

const SCENES = {
  'sign-in': { hash: '', act: press('Sign out') },
  overview: { hash: '#/overview' },
  requests: { hash: '#/requests' },
  request: { hash: '#/requests?bad_tool_calls=true', act: openFirstRow },
  failure: { hash: '#/requests?outcome=provider_error', act: openFirstRow },
  usage: { hash: '#/usage?by=team,model' },
  providers: { hash: '#/providers' },
  keys: { hash: '#/keys' },
  'key-form': { hash: '#/keys', act: press('Edit support-bot') },
  'playground-key': { hash: '#/playground' },
  playground: {
    hash: '#/playground?model=qwen3-32b',
    async act(page, { keys }) {
      await page.getByLabel('Caller key').fill(keys.evals);
      await page.keyboard.press('Enter');
      await page.getByLabel('Message').fill('Explain prefix caching in two paragraphs');
      await page.keyboard.press('Enter');
      await page.getByText('first byte').waitFor();
    },
  },
};

async function shoot(browser, demo, { hash, act }, look, path) {
  const page = await openConsole(browser, demo.gateway, look);
  await page.clock.setSystemTime(demo.nowMs);
  await page.goto(`${demo.gateway.url}/console${hash}`);
  await page.reload();
  await act?.(page, demo);
  await page.waitForLoadState('networkidle');
  await page.locator('[aria-busy=true]').first().waitFor({ state: 'detached' });
  await page.screenshot({ path, animations: 'disabled' });
  await page.context().close();
  if (page.faults.length) throw new Error(`${hash}: ${page.faults.join('; ')}`);
}

const folder = process.argv[2];
const [browser, demo] = await Promise.all([launchBrowser(), startDemo()]);
try {
  if (folder) {
    for (const [name, scene] of Object.entries(SCENES)) {
      for (const look of Object.keys(LOOKS))
        await shoot(browser, demo, scene, LOOKS[look], join(folder, `${name}-${look}.png`));
    }
  } else {
    await shoot(browser, demo, SCENES.overview, LOOKS.light, join(import.meta.dirname, '../../docs/console.png'));
  }
} finally {
  await Promise.all([browser.close(), demo.stop()]);
}
