import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { catalogOf } from '../../src/cli/catalog/write.ts';
import { convert } from '../../src/cli/litellm/convert.ts';
import { Environment } from '../../src/cli/litellm/environment.ts';
import { startGateway } from '../support/gateway.ts';
import { freePort } from '../support/http.ts';
import { startProvider } from '../support/provider.ts';
import { failureOf, folder, iop, jsonOf, sample } from './support/cli.ts';
import { configFolder, entry, imported, reasonsOf } from './support/litellm.ts';

test('models, weights, fallbacks, aliases, prices and references carry over, and the rest is listed', async () => {
  const cwd = folder();
  const result = await iop(['import', 'litellm', sample('litellm.yaml'), '--json'], { cwd });
  const { catalog, runner, secrets, left_out } = await jsonOf(result);
  expect(await jsonOf(iop('check --json', { cwd }))).toMatchObject({ catalog, runner });
  expect(catalog.providers).toMatchObject({
    'gpu-a': { url: 'https://gpu-a.example.com/v1', engine: 'vllm', api_key_secret: 'GPU_A_KEY', max_concurrency: 32 },
    'gpu-b': { url: 'https://gpu-b.example.com/v1' },
    ollama: { type: 'runner' },
    openai: { url: 'https://api.openai.com/v1', first_byte_timeout_s: 120 },
  });
  const chat = { temperature: 0.6, chat_template_kwargs: { enable_thinking: false } };
  expect(catalog.models.qwen).toMatchObject({
    targets: [
      { provider: 'gpu-a', model: 'Qwen/Qwen3-32B', weight: 2, defaults: { chat }, price: { input: 0.1, output: 0.3 } },
      { provider: 'gpu-b', model: 'Qwen/Qwen3-32B', weight: 1, defaults: { chat: { ...chat, top_p: 0.9 } } },
    ],
    aliases: ['default'],
    fallbacks: ['cloud'],
  });
  expect(secrets).toEqual(['GPU_A_KEY', 'PROVIDER_GPU_B_KEY', 'OPENAI_API_KEY']);
  expect(left_out.map(({ setting }) => setting)).toEqual([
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

test('a key among the extra fields is not copied', async () => {
  const kept = { top_k: 1, thinking_token_budget: 5, add_bos_token: true, prompt_cache_key: 'a' };
  const named = Object.fromEntries(['api_key', 'token', 'hf_token', 'key', 'auth'].map((name) => [name, 'canary']));
  const extra_body = { ...named, upstream: { Authorization: 'canary' }, other: ['Bearer canary'], ...kept };
  const result = await imported({ model_list: [entry('a', { extra_body })] });
  expect(result.catalog.models.a.defaults.chat).toEqual(kept);
  expect(JSON.stringify(result)).not.toContain('canary');
});

test('order becomes priority, and rpm becomes weight where there is none', async () => {
  const model_list = [entry('a', { order: 2, rpm: 100 }), entry('a', { model: 'openai/n', order: 1, rpm: '300' })];
  expect((await imported({ model_list })).catalog.models.a.targets).toMatchObject([
    { priority: 1, weight: 100 },
    { priority: 0, weight: 300 },
  ]);
});

test('every setting that has a counterpart is carried over', async () => {
  const costs = {
    input_cost_per_token: 1e-6,
    output_cost_per_token: 2e-6,
    cache_read_input_token_cost: 1e-7,
    cache_creation_input_token_cost: 1.25e-6,
    input_cost_per_request: 0.01,
  };
  const extra_headers = { 'CF-Access-Client-Id': 'os.environ/ID', 'CF-Access-Client-Secret': 'os.environ/SECRET' };
  const params = { model: 'hosted_vllm/m', extra_headers, stream_timeout: 'os.environ/IDLE', think: false };
  const fields = { max_tokens: 99, stop: 'END', reasoning_effort: 'low' };
  const result = await imported(
    {
      include: ['more.yaml'],
      model_list: [entry('a', { ...params, ...fields }, { model_info: { max_input_tokens: 32_768, ...costs } })],
      router_settings: { timeout: 30, default_max_parallel_requests: 4, default_litellm_params: { temperature: 0.2 } },
      litellm_settings: { request_timeout: 900, turn_off_message_logging: true },
      general_settings: { maximum_spend_logs_retention_period: '7d', always_include_stream_usage: true },
    },
    {
      env: { IDLE: '20' },
      files: { 'more.yaml': JSON.stringify({ model_list: [entry('b', { request_timeout: 5 })] }) },
    },
  );
  const { catalog, notes } = result;
  expect(reasonsOf(result)).toBe('');
  expect(catalog).toMatchObject({ preview: false, retention_days: 7 });
  expect(Object.values(catalog.providers)).toMatchObject([
    {
      access: { client_id_secret: 'ID', client_secret_secret: 'SECRET' },
      max_concurrency: 4,
      first_byte_timeout_s: 900,
      idle_timeout_s: 900,
    },
    { first_byte_timeout_s: 5, idle_timeout_s: 5 },
  ]);
  expect(notes.join('\n')).toContain('The longer, 900 s, was kept.');
  expect(notes.join('\n')).toContain("A stream_timeout of 20 s, LiteLLM's wait for the first chunk, became 900 s");
  const streamed = { temperature: 0.2, stream_options: { include_usage: true } };
  expect(catalog.models.a).toMatchObject({
    context_length: 32_768,
    think: false,
    price: { input: 1, cached_input: 0.1, cache_write: 1.25, output: 2, request: 0.01 },
  });
  expect(catalog.models.a.defaults).toEqual({
    chat: { ...streamed, ...fields },
    responses: { temperature: 0.2, max_output_tokens: 99, reasoning: { effort: 'low' } },
    completions: { ...streamed, max_tokens: 99, stop: 'END' },
    messages: { temperature: 0.2, stop_sequences: ['END'] },
  });
});

test('no deployment takes the price of another, and the import says what a budget in USD then rules out', async () => {
  const model_list = [
    entry('a', { input_cost_per_token: 1e-7 }),
    entry('a', { model: 'openai/n', input_cost_per_token: 5e-6 }),
    entry('a', { model: 'openai/o' }),
    entry('b'),
  ];
  const { catalog, notes } = await imported({ model_list });
  expect([catalog.models.a, ...catalog.models.a.targets].map(({ price }) => price?.input)).toEqual([
    undefined,
    0.1,
    5,
    undefined,
  ]);
  expect(notes[0]).toContain('A key with a budget in USD is refused with 429 on b and is never served by a on gpu');
});

test("half of a hosted vendor's price is left out, and the other half named", async () => {
  const hosted = (model, costs) => entry(model, { model: `openai/${model}`, api_base: undefined, ...costs });
  const result = await imported({
    model_list: [
      hosted('gpt-4o', { input_cost_per_token: 1e-6 }),
      hosted('gpt-4o-mini', { output_cost_per_token: 1e-6 }),
      hosted('text-embedding-3-small', { input_cost_per_token: 1e-6 }),
    ],
  });
  expect(Object.values(result.catalog.models).map(({ price }) => price?.input)).toEqual([undefined, undefined, 1]);
  expect(result.left_out.map(({ setting }) => setting)).toEqual([
    'model_list[0].litellm_params.output_cost_per_token',
    'model_list[1].litellm_params.input_cost_per_token',
  ]);
});

test('a longer stream_timeout is the wait for the first byte, and a bearer token is set bare', async () => {
  const params = { timeout: 30, stream_timeout: 90, extra_headers: { Authorization: 'Bearer abc' } };
  const { catalog, notes } = await imported({ model_list: [entry('a', params)] });
  expect(catalog.providers.gpu).toMatchObject({ first_byte_timeout_s: 90, idle_timeout_s: 30 });
  expect(notes.join('\n')).toContain('set PROVIDER_GPU_KEY to it, without `Bearer `.');
});

test('of a setting that is written twice the last holds', async () => {
  const params = '{ model: vllm/m, api_base: "http://box/v1", seed: 1,\n      seed: 2 }';
  const cwd = folder({ 'config.yaml': `model_list:\n  - model_name: a\n    litellm_params: ${params}` });
  const { catalog, notes } = await jsonOf(iop('import litellm config.yaml --json', { cwd }));
  expect(catalog.models.a.defaults.chat).toEqual({ seed: 2 });
  expect(notes.join('\n')).toContain('Line 4 of config.yaml repeats a setting');
});

test('no file that is read is replaced, and a catalog that cannot be written leaves no other file changed', async () => {
  const config = { include: ['more.yaml'], model_list: [entry('a', { model: 'ollama/m' })] };
  const cwd = configFolder(config, { 'more.yaml': '{}', 'old.toml': '# mine' });
  const failure = (flags) => failureOf(iop(`import litellm config.yaml --force ${flags}`, { cwd }));
  expect(await failure('-o ./config.yaml')).toContain('is being read');
  expect(await failure('--runner-output more.yaml')).toContain('is being read');
  for (const name of ['new.toml', 'old.toml']) {
    expect(await failure(`-o nowhere/iop.toml --runner-output ${name}`)).toContain('Cannot write');
  }
  expect(existsSync(join(cwd, 'new.toml'))).toBe(false);
  expect(readFileSync(join(cwd, 'old.toml'), 'utf8')).toBe('# mine');
});

describe('fallbacks', () => {
  test('for all models are not given to one that opts out, or whose own rule is left out', async () => {
    const { catalog, notes } = await imported({
      model_list: [
        entry('private'),
        entry('off', { disable_fallbacks: true }),
        entry('empty', { fallbacks: [] }),
        entry('own', { fallbacks: ['private'] }),
        entry('plain'),
        entry('cloud'),
      ],
      router_settings: {
        model_group_alias: { hr: 'private' },
        fallbacks: [{ hr: ['off'] }],
        default_fallbacks: ['cloud'],
      },
    });
    expect(Object.keys(catalog.models).filter((name) => catalog.models[name].fallbacks)).toEqual(['plain']);
    expect(notes).toContain('private has no fallbacks, since the rule for it was left out.');
  });

  test('are followed through chains, aliases, patterns and defaults, as LiteLLM follows them', async () => {
    const { catalog, notes } = await imported({
      model_list: ['a', 'b', 'c-*', 'last'].map((name) => entry(name)),
      router_settings: { model_group_alias: { bee: 'b' }, fallbacks: [{ a: ['bee'] }, { b: ['a', 'c-*'] }] },
      litellm_settings: { default_fallbacks: ['last'] },
    });
    expect(Object.entries(catalog.models).map(([name, { fallbacks }]) => [name, fallbacks])).toEqual([
      ['a', ['b', 'c-any', 'last']],
      ['b', ['a', 'c-any', 'last']],
      ['c-any', ['last']],
      ['last', undefined],
    ]);
    expect(notes.filter((note) => /Fallbacks are tried when.*429.*timeout.*500/.test(note))).toHaveLength(1);
  });

  test("serve with their own defaults, not the first model's", async () => {
    const provider = await startProvider();
    const { catalog } = await imported({
      model_list: [
        entry('a', { api_base: `http://127.0.0.1:${await freePort()}/v1`, top_k: 20 }),
        entry('b', { api_base: provider.url, temperature: 0.5 }),
      ],
      litellm_settings: { fallbacks: [{ a: ['b'] }] },
    });
    const gateway = await startGateway({ catalog });
    const { status } = await gateway.chat('a');
    await Promise.all([gateway.stop(), provider.stop()]);
    expect(status).toBe(200);
    expect(JSON.parse(provider.seen[0].text)).toEqual({ model: 'm', messages: expect.any(Array), temperature: 0.5 });
  });
});

describe('Ollama', () => {
  const ollama = (name, params) => entry(name, { model: 'ollama_chat/m', api_base: 'http://box:11434', ...params });

  test('gets a backend for each server and set of options', async () => {
    const { catalog, runner, notes } = await imported({
      model_list: [
        ollama('a', { num_ctx: '32768', temperature: 0.1, max_tokens: 9, keep_alive: '1h', max_parallel_requests: 2 }),
        ollama('a', { api_base: 'http://desk:11434/api/chat', extra_body: { options: { num_ctx: 8192 } } }),
        ollama('b', { model: 'ollama/m', api_key: 'ollama', n: 2 }),
      ],
    });
    expect(catalog.models.a).toMatchObject({
      targets: [
        { provider: 'box', model: 'm', defaults: { chat: { max_tokens: 9 } } },
        { provider: 'desk', model: 'm-2' },
      ],
      context_length: 8192,
    });
    expect(catalog.models.b).toEqual({
      targets: [{ provider: 'box', model: 'm-3', weight: 1, priority: 0 }],
      aliases: [],
    });
    expect(runner.backends).toMatchObject({
      m: { url: 'http://box:11434', concurrency: 2, keep_alive: '1h', options: { num_ctx: 32_768, temperature: 0.1 } },
      'm-2': { url: 'http://desk:11434', model: 'm', options: { num_ctx: 8192 } },
      'm-3': { url: 'http://box:11434', model: 'm' },
    });
    expect(notes.join('\n')).toContain('b sets no num_ctx');
  });

  test('behind a key is passed through with a warning, unless that would lose its context', async () => {
    const [api_key, api_base, num_ctx] = ['os.environ/BOX_KEY', 'https://front.example.com', 32_768];
    const model_list = [
      ollama('a', { api_key, api_base }),
      ollama('b', { api_key, api_base, num_ctx }),
      ollama('c', { api_key, num_ctx }),
    ];
    const result = await imported({ model_list });
    expect(result.catalog.providers).toMatchObject({
      front: { url: `${api_base}/v1`, api_key_secret: 'BOX_KEY' },
      box: { type: 'runner' },
    });
    expect(result.notes.join('\n')).toMatch(/a goes to .*silently cuts/);
    expect(reasonsOf(result)).toMatch(/^model_list\[1\]: b: .*ignores num_ctx/);
  });

  test('at ollama.com needs its key, and under openai/ is told how to keep num_ctx', async () => {
    const api_base = 'https://ollama.com';
    const result = await imported({
      model_list: [
        ollama('a', { api_base }),
        ollama('b', { api_base, api_key: 'ollama' }),
        entry('c', { api_base: 'http://box:11434/v1', num_ctx: 32_768 }),
      ],
    });
    expect(result.runner).toBeUndefined();
    expect(result.secrets).toEqual(['OLLAMA_API_KEY']);
    expect(reasonsOf(result)).toMatch(/num_ctx: .*\/v1 ignores it.*ollama_chat/);
  });

  test('never replaces a runner.toml that was not named', async () => {
    const cwd = configFolder({ model_list: [ollama('a')] }, { 'runner.toml': '# mine' });
    const run = (flags) => iop(`import litellm config.yaml${flags}`, { cwd });
    const read = (name) => readFileSync(join(cwd, name), 'utf8');
    for (const flags of ['', ' --force', ' --runner-output runner.toml']) {
      expect(await failureOf(run(flags))).toContain('runner.toml already exists');
    }
    expect(existsSync(join(cwd, 'iop.toml'))).toBe(false);
    expect((await run(' --runner-output box.toml')).stdout).toContain('iop dev --runner box.toml');
    expect(read('runner.toml')).toBe('# mine');
    expect((await run(' --runner-output runner.toml --force')).exitCode).toBe(0);
    expect(read('runner.toml')).toBe(read('box.toml'));
  });
});

test('any extra field is written so that it reads back equal, or is listed as left out', async () => {
  await fc.assert(
    fc.property(fc.jsonValue({ stringUnit: 'grapheme' }), (generated) => {
      const value = JSON.parse(JSON.stringify(generated));
      fc.pre(value !== null);
      const settings = { model_list: [entry('a', { extra_body: { field: value } })] };
      const environment = new Environment({}, {}, {});
      const { draft, leftOut } = convert({
        settings,
        environment,
        missingFiles: [],
        leftOut: [],
        notes: [],
        files: [],
      });
      const kept = catalogOf(draft).models.a.defaults?.chat.field;
      if (kept === undefined) expect(leftOut[0].setting).toMatch(/extra_body.field$/);
      else expect(kept).toEqual(value);
    }),
    { seed: 1, numRuns: 300 },
  );
});
