import { afterAll, beforeAll, expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { ADMIN_TOKEN, startGateway } from '../support/gateway.ts';
import { freePort, listen } from '../support/http.ts';
import { against, BIN, failureOf, iop, jsonOf, run } from './support/cli.ts';

let gateway;
beforeAll(async () => {
  gateway = await startGateway();
});
afterAll(() => gateway.stop());

test('too old a Node gets one line', async () => {
  const pretend = 'data:text/javascript,Object.defineProperty(process.versions,"node",{value:"20.11.0"})';
  const said = await failureOf(run(process.execPath, ['--import', pretend, BIN, 'dev']));
  expect(said).toMatch(/^iop needs Node 22\.19 or later[^\n]*$/);
});

test('help and the version load no library but the parser', async () => {
  const hook = `import { registerHooks } from 'node:module';
    registerHooks({ resolve(name, context, next) { if (/^[@a-z][^:]*$/.test(name)) console.error(name); return next(name, context); } });`;
  const { stdout, stderr } = await run(process.execPath, [
    '--import',
    `data:text/javascript,${encodeURIComponent(hook)}`,
    BIN,
  ]);
  expect(stdout).toMatch(/^Usage: iop.*Examples:/s);
  expect(new Set(stderr.split('\n'))).toEqual(new Set(['commander']));
  expect((await iop('--version')).stdout).toBe(manifest.version);
});

test('a mistyped line exits 2 and suggests the fix', async () => {
  expect(await failureOf(iop('statsu'), 2)).toContain('Did you mean status?');
  expect(await failureOf(iop('keys create ci --rpm lots'), 2)).toContain('whole number');
});

test('a gateway that is down, is not IOP or refuses the token each get their own next step', async () => {
  const page = await listen((_, response) => response.end('<html>'));
  const status = (url, token = ADMIN_TOKEN) =>
    failureOf(iop('status', { env: { IOP_URL: url, IOP_ADMIN_TOKEN: token } }));
  expect(await status(`http://127.0.0.1:${await freePort()}`)).toMatch(/Cannot reach .*connection refused/);
  expect(await status(page.origin)).toContain('not as an IOP gateway does');
  expect(await status(gateway.url, 'wrong')).toContain('Check IOP_ADMIN_TOKEN');
  expect(await status(gateway.url, '')).toContain('IOP_ADMIN_TOKEN is not');
  expect(await status(gateway.url, 'canary\ncanary')).not.toContain('canary');
  await page.stop();
});

test('IOP_URL may be pasted with /v1 and a slash', async () => {
  expect((await jsonOf(iop('status --json', against({ url: `${gateway.url}/v1/` })))).url).toBe(gateway.url);
});

test('a reader that closes the pipe ends the command quietly', async () => {
  const child = iop('keys list', against(gateway));
  child.stdout.destroy();
  expect(await child).toMatchObject({ exitCode: 0, stderr: '' });
});

test('there is colour only where it is wanted', async () => {
  expect((await iop('keys list', against(gateway))).stdout).not.toContain('\u001b');
  expect((await iop('keys list', against(gateway, { FORCE_COLOR: '1' }))).stdout).toContain('\u001b[32mactive');
});
