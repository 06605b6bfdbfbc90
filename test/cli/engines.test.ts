import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noLlama, noOllama, startLlama, startOllama } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { freePort } from '../support/http.ts';
import { chunk, DONE, replyStream, startProvider } from '../support/provider.ts';
import { against, BIN, failureOf, folder, iop, jsonOf, run, startDev } from './support/cli.ts';

const NO_THINKING = '{"chat_template_kwargs":{"enable_thinking":false}}';

let gateway;
let provider;
beforeAll(async () => {
  [gateway, provider] = await Promise.all([startGateway({ secrets: { GPU_KEY: 'gpu-key' } }), startProvider()]);
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

describe.skipIf(noLlama)('with llama-server', () => {
  let llama;
  beforeAll(async () => {
    llama = await startLlama();
  });
  afterAll(() => llama.stop());

  test('init writes a catalog that serves it, and smoke finds both calls alike', async () => {
    const { catalog } = await jsonOf(iop(`init ${llama.origin} --include-usage --json`));
    expect(catalog.providers.llamacpp).toMatchObject({ url: llama.url, engine: 'llamacpp' });
    expect(catalog.models.tiny.defaults, 'llama.cpp reports its counts unasked').toBeUndefined();
    await gateway.apply(catalog);

    const smoke = (flags) => jsonOf(iop(`smoke tiny --direct ${llama.origin} --json${flags}`, against(gateway)));
    expect(await smoke('')).toMatchObject({ ok: true, direct: { reasoning: true }, iop: { reasoning: true } });
    const { direct, iop: through } = await smoke(` --fields ${NO_THINKING}`);
    expect(direct).toMatchObject({ reasoning: false, first_content_ms: expect.any(Number), finish_reason: 'stop' });
    expect(through).toMatchObject({ reasoning: false, provider: 'llamacpp', content: direct.content });
    const { keys } = await gateway.admin.call('listKeys');
    expect(keys.filter(({ name, revoked_at }) => name.startsWith('smoke-') && !revoked_at)).toEqual([]);
  });
});

describe.skipIf(noOllama)('with Ollama', () => {
  let ollama;
  beforeAll(async () => {
    ollama = await startOllama();
  });
  afterAll(() => ollama.stop());

  const LONG = { messages: [{ role: 'user', content: 'x'.repeat(6000) }], max_tokens: 1 };

  test('init --passthrough gives reported counts, and it and doctor warn that a long prompt is cut', async () => {
    const result = await iop(`init ${ollama.url.replace('http://', '')} --passthrough --include-usage --json`);
    const { catalog, runner } = await jsonOf(result);
    expect([catalog.providers.ollama, runner]).toMatchObject([
      { url: `${ollama.url}/v1`, engine: 'ollama' },
      undefined,
    ]);
    expect(result.stderr).toMatch(/warning: .*silently cuts/);
    await gateway.apply(catalog);
    const record = await gateway.recordOf(await gateway.chat('tiny', { stream: true }));
    expect(record.usage.output_tokens.source).toBe('provider_reported');

    const cut = await gateway.chat('tiny', LONG);
    expect(cut.status).toBe(200);
    expect(cut.json().usage.prompt_tokens).toBeLessThanOrEqual(4096);
    for (const engine of ['ollama', undefined]) {
      await gateway.apply({ ...catalog, providers: { ollama: { ...catalog.providers.ollama, engine } } });
      const { checks } = JSON.parse((await iop('doctor --json', against(gateway))).stdout);
      expect(checks.find(({ check }) => check === 'context')).toMatchObject({
        result: 'warn',
        detail: expect.stringContaining('(now 4,096 tokens)'),
        fix: expect.stringContaining('type = "runner"'),
      });
    }
  });

  test('init gives it a runner, which refuses a prompt that does not fit', async () => {
    const cwd = folder();
    const { catalog } = await jsonOf(iop(`init ${ollama.url} --json`, { cwd }));
    expect(catalog.providers.ollama.type).toBe('runner');
    const dev = await startDev([], { cwd });
    expect((await dev.chat('tiny', { max_tokens: 1 })).status).toBe(200);
    expect((await dev.chat('tiny', LONG)).json().error.code).toBe('context_length_exceeded');
    await dev.stop();
    const { runner } = await jsonOf(iop(`init ${ollama.url} --num-ctx 8192 --json`));
    expect(runner.backends['tiny:latest']).toMatchObject({ url: ollama.url, options: { num_ctx: 8192 } });
  });

  test("a LiteLLM config's num_ctx lets it read all of a 20,000-token prompt", async () => {
    const params = `{ model: ollama_chat/tiny, api_base: "${ollama.url}", num_ctx: 32768, keep_alive: "-1", think: false }`;
    const cwd = folder({ 'config.yaml': `model_list:\n  - { model_name: local, litellm_params: ${params} }` });
    await jsonOf(iop('import litellm config.yaml --json', { cwd }));
    const dev = await startDev([], { cwd });
    const reply = await dev.chat('local', { messages: [{ role: 'user', content: 'x'.repeat(20_000) }], max_tokens: 1 });
    expect(reply.json().usage?.prompt_tokens, reply.text).toBeGreaterThanOrEqual(20_000);
    await dev.stop();
  });
});

describe('init', () => {
  test('pools a model that two servers have, and only offers include_usage', async () => {
    const other = await startProvider();
    provider.models = other.models = [{ id: 'Qwen/Qwen3 "8B"', owned_by: 'vllm' }];
    const cwd = folder();
    const { catalog } = await jsonOf(iop(`init ${provider.url}/ ${other.origin} --json`, { cwd }));
    expect(Object.keys(catalog.providers)).toEqual(['vllm', 'vllm-2']);
    expect(catalog.models['Qwen/Qwen3 "8B"'].targets).toHaveLength(2);
    expect(readFileSync(join(cwd, 'iop.toml'), 'utf8')).toMatch(/^# defaults.chat = .*include_usage/m);
    expect(await failureOf(iop(`init ${provider.url}`, { cwd }))).toContain('already exists');
    await other.stop();
  });

  test('writes nothing when a server is down or none is named', async () => {
    const cwd = folder();
    expect(await failureOf(iop(`init ${provider.url} 127.0.0.1:${await freePort()}`, { cwd }))).toContain(
      'Cannot reach',
    );
    expect(await failureOf(iop('init', { cwd }))).toContain('No server was named');
    expect(existsSync(join(cwd, 'iop.toml'))).toBe(false);
  });

  test.skipIf(process.platform !== 'linux')('asks, in a terminal', async () => {
    provider.models = [{ id: 'served', owned_by: 'sglang' }];
    const cwd = folder();
    const line = `stty cols 120 rows 40; '${process.execPath}' '${BIN}' init`;
    const terminal = run('script', ['-qec', line, '/dev/null'], { cwd, input: null });
    await terminal.prints('stdout', 'Where are your servers?');
    terminal.stdin.write(`${provider.origin}\r`);
    await terminal.prints('stdout', 'exact token counts');
    terminal.stdin.write('\r');
    await terminal.prints('stdout', 'Wrote iop.toml');
    expect(readFileSync(join(cwd, 'iop.toml'), 'utf8')).toMatch(
      /engine = "sglang".*\ndefaults = .*include_usage = true/s,
    );
  });
});

describe('smoke', () => {
  const finish = [chunk({ content: 'hi' }), chunk({}, 'stop'), DONE];
  const smoke = (url) =>
    iop(`smoke m --direct ${url}`, against(gateway, { IOP_API_KEY: gateway.key, GPU_KEY: 'gpu-key' }));

  beforeAll(() =>
    gateway.apply({
      providers: { p: { type: 'openai', url: provider.url, api_key_secret: 'GPU_KEY' } },
      models: { m: { targets: [{ provider: 'p', model: 'served' }] } },
    }),
  );

  test("makes the same call both ways, with the provider's model name and key", async () => {
    provider.reset().reply = replyStream(...finish);
    expect((await smoke(provider.origin)).stdout).toMatch(
      /through IOP +200 .* no +stop +p\n\nBoth calls gave the same text/,
    );
    const [through, direct] = provider.seen;
    expect([direct.text, direct.headers.authorization]).toEqual([through.text, 'Bearer gpu-key']);
  });

  test("fails when only one call reasons, and keeps the provider's key from another server", async () => {
    const other = await startProvider();
    other.reply = replyStream(chunk({ reasoning_content: 'hm' }), ...finish);
    expect(await smoke(other.url)).toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining('only in the direct call'),
    });
    expect(other.seen[0].headers.authorization).toBeUndefined();
    await other.stop();
  });
});
