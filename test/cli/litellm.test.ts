import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeCatalog } from '../../src/cli/catalog/write.ts';
import { convert } from '../../src/cli/litellm/convert.ts';
import { failureOf, folder, iop, jsonOf, sample } from './support/cli.ts';

const entry = (model_name, params) => ({
  model_name,
  litellm_params: { model: 'openai/m', api_base: 'https://gpu.example.com/v1', ...params },
});
const output = join(folder(), 'iop.toml');
const catalogOf = (config) => writeCatalog(convert(config).draft, { output, force: true });

test('models, weights, fallbacks, aliases, prices and references carry over, and the rest is listed', async () => {
  const cwd = folder();
  const result = await iop(['import', 'litellm', sample('litellm.yaml'), '--json'], { cwd });
  const { catalog, secrets, left_out } = await jsonOf(result);
  expect((await jsonOf(iop('check --json', { cwd }))).catalog).toEqual(catalog);
  expect(catalog.providers).toMatchObject({
    'gpu-a': { url: 'https://gpu-a.example.com/v1', engine: 'vllm', api_key_secret: 'GPU_A_KEY', max_concurrency: 32 },
    'gpu-b': { url: 'https://gpu-b.example.com/v1' },
    ollama: { url: 'http://127.0.0.1:11434/v1', engine: 'ollama' },
    openai: { url: 'https://api.openai.com/v1', first_byte_timeout_s: 120 },
  });
  expect(catalog.models.qwen).toEqual({
    targets: [
      { provider: 'gpu-a', model: 'Qwen/Qwen3-32B', weight: 2, priority: 0 },
      { provider: 'gpu-b', model: 'Qwen/Qwen3-32B', weight: 1, priority: 0 },
      { provider: 'openai', model: 'gpt-4o-mini', weight: 1, priority: 1 },
    ],
    aliases: ['default'],
    defaults: { chat: { temperature: 0.6, chat_template_kwargs: { enable_thinking: false } } },
    price: { input: 0.1, output: 0.3 },
  });
  expect(secrets).toEqual(['GPU_A_KEY', 'PROVIDER_GPU_B_KEY', 'OPENAI_API_KEY']);
  expect(left_out.map(({ setting }) => setting)).toEqual([
    'model_list[1].litellm_params.top_p',
    'model_list[2].litellm_params.rpm',
    'model_list[4]',
    'router_settings.fallbacks[0].qwen',
    'router_settings.routing_strategy',
    'litellm_settings.drop_params',
    'general_settings.master_key',
    'shared',
  ]);
  expect(result.stdout + result.stderr + readFileSync(join(cwd, 'iop.toml'))).not.toContain('written-in-the-file');
  expect(await failureOf(iop(['import', 'litellm', sample('litellm.yaml')], { cwd }))).toContain('already exists');
});

test('a file that is broken, or has nothing to import, writes nothing and quotes nothing', async () => {
  const cwd = folder({
    'broken.yaml': 'model_list:\n  - api_key: "sk-canary\n - x',
    'azure.yaml': 'model_list:\n  - { model_name: a, litellm_params: { model: azure/a, api_key: sk-canary } }',
  });
  expect(await failureOf(iop('import litellm broken.yaml', { cwd }))).toMatch(/^(?!.*canary).*line \d/s);
  expect(await failureOf(iop('import litellm azure.yaml', { cwd }))).toMatch(/^(?!.*canary).*"azure" is not known/s);
  expect(existsSync(join(cwd, 'iop.toml'))).toBe(false);
});

test('order becomes priority, and rpm becomes weight where there is none', () => {
  const model_list = [entry('a', { order: 2, rpm: 100 }), entry('a', { model: 'openai/n', order: 1, rpm: '300' })];
  expect(catalogOf({ model_list }).models.a.targets).toMatchObject([
    { priority: 1, weight: 100 },
    { priority: 0, weight: 300 },
  ]);
});

test("OpenAI's key is never assumed for another server, and a placeholder is no key", () => {
  const { providers } = catalogOf({ model_list: [entry('a'), entry('b', { api_key: 'EMPTY' })] });
  expect(Object.values(providers).map(({ api_key_secret }) => api_key_secret)).toEqual([undefined]);
});

test('an address in a variable is resolved, or its model is listed with the variable to set', () => {
  const model_list = [entry('a', { api_base: 'os.environ/A_URL' }), entry('b', { api_base: 'os.environ/UNSET_URL' })];
  const config = { model_list, environment_variables: { A_URL: 'https://a.example.com/v1' } };
  expect(catalogOf(config).providers.a.url).toBe('https://a.example.com/v1');
  expect(convert(config).leftOut[0]).toEqual({
    setting: 'model_list[1]',
    reason: expect.stringContaining('UNSET_URL'),
  });
});

test('any extra field is written so that it reads back equal, or is listed as left out', async () => {
  await fc.assert(
    fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), (generated) => {
      const value = JSON.parse(JSON.stringify(generated));
      fc.pre(value !== null);
      const config = { model_list: [entry('a', { extra_body: { field: value } })] };
      const kept = catalogOf(config).models.a.defaults?.chat.field;
      if (kept === undefined) expect(convert(config).leftOut[0].setting).toMatch(/extra_body.field$/);
      else expect(kept).toEqual(value);
    }),
    { seed: 1, numRuns: 300 },
  );
});
