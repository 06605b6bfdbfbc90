import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noLlama, noOllama, startLlama, startOllama } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { freePort } from '../support/http.ts';
import { chunk, DONE, replyStream, startProvider } from '../support/provider.ts';
import { against, BIN, failureOf, folder, iop, jsonOf, run } from './support/cli.ts';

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

  test('init recognises it, and its include_usage default gives reported counts', async () => {
    const { catalog } = await jsonOf(iop(`init ${ollama.url.replace('http://', '')} --include-usage --json`));
    expect(catalog.providers.ollama).toMatchObject({ url: `${ollama.url}/v1`, engine: 'ollama' });
    await gateway.apply(catalog);
    const record = await gateway.recordOf(await gateway.chat('tiny', { stream: true }));
    expect(record.usage.output_tokens.source).toBe('provider_reported');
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
