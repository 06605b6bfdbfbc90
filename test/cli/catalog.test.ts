import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { against, catalogText, failureOf, folder, iop, jsonOf, startDev } from './support/cli.ts';

const URL_A = 'http://127.0.0.1:1/v1';
const check = (text, args = 'check --json') => iop(args, { cwd: folder({ 'iop.toml': text }) });

describe('iop check', () => {
  test('reads a file saved on Windows as it reads a clean one', async () => {
    const clean = await jsonOf(check(catalogText(URL_A)));
    expect(clean.catalog.providers.p.url).toBe(URL_A);
    expect(await jsonOf(check(`\ufeff${catalogText(`${URL_A}/`).replaceAll('\n', '\r\n')}`))).toEqual(clean);
  });

  test('names the file, the key and the fix', async () => {
    const said = await failureOf(check(catalogText(URL_A, { provider: 'api_key = "sk-canary"' })));
    expect(said).toMatch(/iop.toml is not valid:\n {2}providers.p: unknown key "api_key"; did you mean/);
    expect(said).not.toContain('canary');
  });

  test('gives the place of a syntax error without quoting the line', async () => {
    const said = await failureOf(check('[providers.p]\napi_key_secret = sk-canary\n'));
    expect(said).toContain('line 2, column');
    expect(said).not.toContain('canary');
  });

  test('names what pasting from a page left behind', async () => {
    expect(await failureOf(check('preview = true\nretention_days\u00a0= 3'))).toContain(
      'line 2 has a non-breaking space',
    );
  });

  test('says how to fix another encoding', async () => {
    expect(await failureOf(check(Buffer.from(`\ufeff${catalogText(URL_A)}`, 'utf16le')))).toContain('encoding UTF-8');
  });

  test("checks the folder's runner.toml too", async () => {
    const cwd = folder({ 'iop.toml': catalogText(URL_A), 'runner.toml': '[tunnels.box]\nulr = "x"' });
    expect(await failureOf(iop('check', { cwd }))).toMatch(/runner.toml is not valid.*did you mean "url"/s);
  });
});

describe('a hint', () => {
  const model = (fields) => `${catalogText(URL_A)}\n[models.qwen]\n${fields}`;

  test.each([
    ['teams = 1', 'unknown key "teams"; use one of cors_origins, preview,'],
    ['modles = 1', 'did you mean "models"?'],
    ['Retention-Days = 1', 'did you mean "retention_days"?'],
    [model('targets = [{ provider = "cloud" }]'), 'no provider is named "cloud"; use one of p.'],
    [model('targets = [{ provider = "p" }]\nfallbacks = ["big"]'), 'name "big"; use one of m.'],
  ])('guesses only at a name that is near (%#)', async (text, said) => {
    expect(await failureOf(check(text))).toContain(said);
  });

  test("does so for a key file's columns too", async () => {
    const cwd = folder({ 'k.csv': 'name,sha256,colour,rmp\n' });
    const said = await failureOf(iop('keys import k.csv --dry-run', { cwd }));
    expect(said).toMatch(
      /"colour"; remove it, or use one of name, sha256.*\n.*"rmp"; remove it, or did you mean "rpm"/,
    );
  });
});

describe('a later choice that takes a key and has no price of its own', () => {
  const text = (models) => `${catalogText(URL_A)}
[providers.cloud]
type = "openai"
url = "${URL_A}"
api_key_secret = "CLOUD_KEY"

[models.qwen]
${models}`;
  const pool = (own = '') => `targets = [{ provider = "p" }, { provider = "cloud", priority = 1${own} }]`;
  const CHEAP = `${pool()}\nprice = { input = 0.1 }`;
  const NAMED = /warning: models.qwen.targets\[1\]: cloud .* charged at the price of qwen/;

  test.each([
    [CHEAP, [/targets\[1\]: cloud .* at the price of qwen/]],
    [pool(), [/targets\[1\]: cloud .* charged nothing/]],
    [
      'targets = [{ provider = "p" }]\nfallbacks = ["big"]\n[models.big]\ntargets = [{ provider = "cloud" }]',
      [/models.big/],
    ],
    [pool(', price = { input = 5 }'), []],
    ['targets = [{ provider = "cloud" }, { provider = "p", priority = 1 }]', []],
  ])('is named by check, and nothing else is (%#)', async (models, expected) => {
    expect((await jsonOf(check(text(models)))).warnings).toEqual(expected.map((each) => expect.stringMatching(each)));
  });

  test('is named by check, dev and apply alike', async () => {
    const options = { cwd: folder({ 'iop.toml': text(CHEAP) }), env: { CLOUD_KEY: 'key' } };
    const dev = await startDev([], options);
    await dev.child.prints('stderr', 'charged');
    expect(dev.child.seen.stderr).toMatch(NAMED);
    for (const command of ['check', 'apply']) {
      expect(await iop(command, options)).toMatchObject({ exitCode: 0, stderr: expect.stringMatching(NAMED) });
    }
    await dev.stop();
  });
});

describe('publishing', () => {
  const cwd = folder({ 'iop.toml': catalogText(URL_A), 'next.toml': catalogText(`${URL_A}beta`, { model: 'n' }) });
  let gateway;
  const cli = (args) => iop(args, { cwd, ...against(gateway) });
  const published = () => gateway.admin.call('getCatalog');

  beforeAll(async () => {
    gateway = await startGateway();
  });
  afterAll(() => gateway.stop());

  test('apply names its target, and an unchanged catalog keeps its version', async () => {
    expect((await cli('apply')).stdout).toContain(`Published version 1 to ${gateway.url}`);
    expect(await jsonOf(cli('apply --json'))).toEqual({ url: gateway.url, version: 1, published: false, changes: [] });
  });

  test('a dry run shows the difference and publishes nothing', async () => {
    const lines = (await cli('apply next.toml --dry-run')).stdout.split('\n');
    expect(lines.slice(0, 2)).toEqual([`~ providers.p.url: "${URL_A}" -> "${URL_A}beta"`, '- models.m']);
    expect(lines[2]).toMatch(/^\+ models.n = /);
    expect((await published()).version).toBe(1);
  });

  test('a stale base version is refused', async () => {
    await jsonOf(cli('apply next.toml --base-version 1 --json'));
    expect(await failureOf(cli('apply --base-version 1'))).toContain('is at version 2');
  });

  test('rollback publishes the version before, and history lists all three', async () => {
    expect((await jsonOf(cli('config rollback --json'))).version).toBe(3);
    expect(Object.keys((await published()).catalog.models)).toEqual(['m']);
    expect((await cli('config history')).stdout).toMatch(/^VERSION.*\n +3 .*rolled back to version 1\n +2 .*\n +1 /);
  });

  test('what config show prints applies as the same catalog', async () => {
    writeFileSync(join(cwd, 'shown.toml'), (await cli('config show')).stdout);
    expect((await jsonOf(cli('apply shown.toml --json'))).published).toBe(false);
  });
});
