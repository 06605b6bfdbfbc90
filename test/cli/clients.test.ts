import { parse as parseToml } from 'smol-toml';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse as parseYaml } from 'yaml';
import { startGateway } from '../support/gateway.ts';
import { catalogFor, startProvider } from '../support/provider.ts';
import { against, iop, ROOT, run } from './support/cli.ts';

let gateway;
let provider;
const settings = async (...args) => (await iop(['client', ...args], against(gateway))).stdout;
const withKey = () => ({ cwd: ROOT, env: { IOP_API_KEY: gateway.key } });

beforeAll(async () => {
  provider = await startProvider();
  gateway = await startGateway({ catalog: catalogFor(provider) });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

test("the curl line and the Node program get a reply from the catalog's first model", async () => {
  expect((await run('sh', ['-c', await settings('curl')], withKey())).stdout).toContain('"content":"hello"');
  const program = await settings('openai-node');
  expect((await run(process.execPath, ['--input-type=module', '-e', program], withKey())).stdout).toBe('hello');
});

test("a model's name stays text in the shell", async () => {
  const model = `it's $(echo run) "x"`;
  const script = `${await settings('claude-code', '--model', model)}\nprintenv ANTHROPIC_BASE_URL ANTHROPIC_MODEL ANTHROPIC_AUTH_TOKEN`;
  expect((await run('sh', ['-c', script], withKey())).stdout.split('\n')).toEqual([gateway.url, model, gateway.key]);
});

test('the files for Codex and Continue parse, and point at /v1', async () => {
  const base = `${gateway.url}/v1`;
  expect(parseToml(await settings('codex'))).toMatchObject({
    model: 'm',
    model_providers: { iop: { base_url: base } },
  });
  expect(parseYaml(await settings('continue')).models).toMatchObject([{ model: 'm', apiBase: base }]);
});

test('no admin token is needed', async () => {
  const { stdout, exitCode } = await iop('client open-webui', { env: { IOP_URL: gateway.url } });
  expect(exitCode).toBe(0);
  expect(stdout).toContain(`OPENAI_API_BASE_URL=${gateway.url}/v1`);
});
