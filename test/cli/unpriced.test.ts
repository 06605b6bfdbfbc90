import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { startProvider } from '../support/provider.ts';
import { against, catalogText, folder, iop, jsonOf } from './support/cli.ts';

const KEY_FILE = `name,sha256,budget_usd\nold,${'a'.repeat(64)},5\nfree,${'b'.repeat(64)},\n`;

let gateway;
let provider;
const cli = (args) => iop(args, { cwd: folder({ 'k.csv': KEY_FILE }), ...against(gateway) });
const priceChecks = async () =>
  JSON.parse((await cli('doctor --json')).stdout).checks.filter(({ check }) => check === 'price');

beforeAll(async () => {
  provider = await startProvider();
  const target = { provider: 'p', model: 'served' };
  const price = { input: 0 };
  const models = {
    bare: { targets: [target], aliases: ['default'] },
    priced: { targets: [target], price },
    half: {
      targets: [
        { ...target, price },
        { ...target, provider: 'q' },
      ],
    },
  };
  const server = { type: 'openai', url: provider.url };
  gateway = await startGateway({ catalog: { providers: { p: server, q: server }, models } });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

test('a budget in USD on priced models, or one in tokens, draws no warning', async () => {
  for (const args of ['a --budget-usd 5 --models priced', 'b --budget-tokens 5']) {
    expect(await cli(`keys create ${args}`)).toMatchObject({
      exitCode: 0,
      stderr: expect.not.stringContaining('price'),
    });
  }
  expect(await priceChecks()).toEqual([]);
});

test('a key that would be refused on every model is named when it is made, and fails doctor until it is revoked', async () => {
  const made = await cli('keys create locked --budget-usd 5 --models default --json');
  expect(made.stderr).toContain('(locked) is refused with 429 on bare, which has no price.');
  expect((await gateway.chat('bare', {}, await jsonOf(made))).status).toBe(429);
  expect(await priceChecks()).toMatchObject([{ result: 'fail', detail: expect.stringContaining('(locked)') }]);
  await jsonOf(cli('keys revoke locked --json'));
  expect(await priceChecks()).toEqual([]);
});

test('an update is judged with the settings that the key has already', async () => {
  await gateway.newKey('narrow', { models: ['half'] });
  expect((await cli('keys update narrow --budget-usd 5')).stderr).toContain('(narrow) is never served by half on q,');
  expect((await cli('keys update narrow --models none')).stderr).toContain('refused with 429 on bare and is never');
  expect(await priceChecks()).toMatchObject([{ result: 'warn' }]);
  expect((await cli('keys update narrow --budget-usd none --models bare')).stderr).not.toContain('price');
});

test('an import of keys says so, and so does its dry run, with a gateway or without', async () => {
  for (const flag of [' --dry-run', '']) {
    expect((await cli(`keys import k.csv${flag}`)).stderr).toContain('(old) is refused with 429 on bare');
  }
  const offline = (files) => iop('keys import k.csv --dry-run', { cwd: folder({ 'k.csv': KEY_FILE, ...files }) });
  expect((await offline({ 'iop.toml': catalogText(provider.url) })).stderr).toContain(
    '(old) is refused with 429 on m,',
  );
  expect(await offline({})).toMatchObject({ exitCode: 0, stderr: expect.stringContaining('was not checked') });
});
