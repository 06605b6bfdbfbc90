import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { listen, send, until } from '../support/http.ts';
import { startProvider } from '../support/provider.ts';
import { catalogText, failureOf, folder, iop, jsonOf, run, startDev } from './support/cli.ts';

const answers = async (url) => (await send(`${url}/healthz`, { method: 'GET' })).status === 200;

let provider;
beforeAll(async () => {
  provider = await startProvider();
});
afterAll(() => provider.stop());

describe('in an empty folder', () => {
  const cwd = folder();
  let child;
  let url;
  let apiKey;
  const chat = (model) =>
    send(`${url}/chat/completions`, { headers: { 'x-api-key': apiKey }, body: { model, messages: [] } });

  beforeAll(async () => {
    execFileSync('git', ['init', '-q'], { cwd });
    const env = { LATER_KEY: 'later-value', IOP_READ_TOKEN: 'read-token-0123456789', IOP_URL: 'http://127.0.0.1:1' };
    child = iop('dev --port 0', { cwd, env });
    await child.prints('stdout', 'curl');
    url = /Base URL +(\S+)/.exec(child.seen.stdout)[1];
    apiKey = /API key +(\S+)/.exec(child.seen.stdout)[1];
  });

  test('it says that it is a demo, prints a curl line that works, and logs the request', async () => {
    expect(child.seen.stdout).toMatch(/demo with no real model/);
    expect(child.seen.stdout).toContain(url.replace('/v1', '/console'));
    const reply = await jsonOf(run('sh', ['-c', /curl .*/.exec(child.seen.stdout)[0]]));
    expect(reply.choices[0].message.content).toContain('demo provider');
    await child.prints('stderr', '200 ok  /v1/chat/completions  demo via demo  key dev');
  });

  test('the official SDKs read the demo in each API', async () => {
    const openai = new OpenAI({ baseURL: url, apiKey });
    const anthropic = new Anthropic({ baseURL: url.replace('/v1', ''), apiKey });
    const call = { model: 'demo', messages: [{ role: 'user', content: 'hi' }], max_tokens: 50 };
    const texts = await Promise.all([
      openai.chat.completions.stream(call).finalContent(),
      openai.completions.create({ model: 'demo', prompt: 'hi' }).then(({ choices }) => choices[0].text),
      openai.responses.create({ model: 'demo', input: 'hi' }).then((response) => response.output_text),
      openai.responses
        .stream({ model: 'demo', input: 'hi' })
        .finalResponse()
        .then(({ output }) => output[0].content[0].text),
      anthropic.messages.stream(call).finalText(),
    ]);
    for (const text of texts) expect(text).toMatch(/^Hello from IOP's demo provider.*own\.$/);
    const { data } = await openai.embeddings.create({ model: 'demo', input: ['a', 'b'] });
    expect(data.map(({ embedding }) => embedding.length)).toEqual([32, 32]);
    const shouted = await openai.chat.completions.create({ ...call, model: 'demo-runner' });
    expect(shouted.choices[0].message.content).toBe('HI');
  });

  test('its tokens are private, and git sees none of its files', () => {
    const running = join('running', readdirSync(join(cwd, '.iop/running'))[0]);
    for (const file of ['dev.json', running]) expect(statSync(join(cwd, '.iop', file)).mode & 0o777).toBe(0o600);
    expect(String(execFileSync('git', ['status', '--porcelain'], { cwd }))).toBe('');
  });

  test('IOP_READ_TOKEN reads and cannot write', async () => {
    const env = { IOP_URL: url, IOP_ADMIN_TOKEN: 'read-token-0123456789' };
    expect((await jsonOf(iop('keys list --json', { env }))).keys).toHaveLength(1);
    expect(await failureOf(iop('keys create x', { env }))).toContain('read-only');
  });

  test('a second one on the same state is refused, and leaves the first alone', async () => {
    expect(await failureOf(iop('dev --port 0', { cwd }))).toContain(`process ${child.pid}`);
    expect(existsSync(join(cwd, '.iop/dev.pid'))).toBe(true);
  });

  test('an iop.toml that appears replaces the demo', async () => {
    writeFileSync(join(cwd, 'iop.toml'), catalogText(provider.url));
    await child.prints('stderr', 'Applied iop.toml as version 2');
    expect((await chat('m')).status).toBe(200);
    expect((await chat('demo')).status).toBe(404);
  });

  test('a bad or emptied file keeps the last good catalog', async () => {
    writeFileSync(join(cwd, 'iop.toml'), catalogText(provider.url, { provider: 'enigne = "vllm"' }));
    await child.prints('stderr', 'did you mean "engine"');
    writeFileSync(join(cwd, 'iop.toml'), '');
    await child.prints('stderr', 'has nothing in it');
    writeFileSync(join(cwd, 'iop.toml'), catalogText(provider.url, { provider: 'api_key_secret = "UNSET_KEY"' }));
    await child.prints('stderr', 'not in the environment: UNSET_KEY');
    expect((await chat('m')).status).toBe(200);
  });

  test('only variables that its own catalog names reach the Worker', async () => {
    const other = folder({ 'iop.toml': catalogText(provider.url, { provider: 'api_key_secret = "LATER_KEY"' }) });
    expect(await failureOf(iop(['apply', join(other, 'iop.toml')], { cwd }))).toMatch(
      /LATER_KEY is not set.*--config/s,
    );
  });

  test('a save by rename applies, with a secret that it is the first to name', async () => {
    writeFileSync(
      join(cwd, 'swap'),
      catalogText(provider.url, { model: 'n', provider: 'api_key_secret = "LATER_KEY"' }),
    );
    renameSync(join(cwd, 'swap'), join(cwd, 'iop.toml'));
    await child.prints('stderr', 'Applied iop.toml as version 3');
    expect((await chat('n')).status).toBe(200);
    expect(provider.seen.at(-1).headers.authorization).toBe('Bearer later-value');
  });

  test('SIGINT stops all of it', async () => {
    child.kill('SIGINT');
    expect((await child).exitCode).toBe(0);
    expect(await answers(url.replace('/v1', ''))).toBe(false);
    expect(await failureOf(iop('status', { cwd }))).toContain('Start `iop dev`');
  });
});

test('state survives a stop and a kill, wherever it is, and a revoked key is replaced', async () => {
  const cwd = folder({ 'mine.toml': catalogText(provider.url) });
  const flags = ['--state', join(folder(), 'state')];
  const first = await startDev(flags, { cwd });
  await jsonOf(iop('apply mine.toml --json', { cwd }));
  const id = (await first.chat('m')).headers['x-iop-request-id'];
  const { exitCode, stdout } = await first.stop();
  expect(exitCode).toBe(0);
  expect(Object.keys(JSON.parse(stdout))).toEqual(['url', 'admin_token', 'api_key']);

  const second = await startDev(flags, { cwd });
  expect(second).toMatchObject({ admin_token: first.admin_token, api_key: first.api_key });
  expect((await jsonOf(iop(`ledger show ${id} --json`, { cwd }))).outcome).toBe('ok');
  expect((await second.chat('m')).status, 'a catalog applied by hand is not replaced by the demo').toBe(200);
  await jsonOf(iop('keys revoke dev --json', { cwd }));
  await second.stop('SIGKILL');
  await until('workerd to go', async () => !(await answers(second.url)));

  const third = await startDev(flags, { cwd });
  expect(third.api_key).not.toBe(first.api_key);
  expect((await third.chat('m')).status).toBe(200);
});

test('it runs a runner for backends and tunnels, follows runner.toml, and ends its commands on SIGTERM', async () => {
  const cwd = folder();
  mkdirSync(join(cwd, 'conf'));
  writeFileSync(
    join(cwd, 'conf/catalog.toml'),
    `providers = { office = { type = "runner" }, box = { type = "openai", via = "runner" } }
     models = { shout = { targets = [{ provider = "office" }] }, far = { targets = [{ provider = "box" }] } }`,
  );
  const serveWith = (command) =>
    writeFileSync(
      join(cwd, 'conf/box.toml'),
      `backends.shout = { adapter = "command", command = ${JSON.stringify(command)} }
       tunnels.box.url = "${provider.url}"`,
    );
  serveWith(['tr', 'a-z', 'A-Z']);
  const dev = await startDev(['--config', 'conf/catalog.toml', '--runner', 'conf/box.toml'], { cwd });
  expect((await dev.chat('shout')).json().choices[0].message.content).toBe('HI');
  expect((await dev.chat('far')).json().choices[0].message.content).toBe('hello');

  serveWith(['sh', '-c', 'echo "pid $$ "; exec sleep 100']);
  await dev.child.prints('stderr', 'Applied');
  const streamed = Promise.withResolvers();
  send(`${dev.url}/v1/chat/completions`, {
    headers: { 'x-api-key': dev.api_key },
    body: { model: 'shout', stream: true, messages: [{ role: 'user', content: 'hi' }] },
    onData: (text) => /pid \d+/.test(text) && streamed.resolve(Number(/pid (\d+)/.exec(text)[1])),
  });
  const pid = await streamed.promise;
  expect((await dev.stop()).exitCode).toBe(0);
  expect(() => process.kill(pid, 0)).toThrow('ESRCH');
});

test('a busy port, a missing file and a missing secret each stop it with the fix', async () => {
  const busy = await listen(() => {});
  const cwd = folder({ 'iop.toml': catalogText(provider.url, { provider: 'api_key_secret = "GPU_KEY"' }) });
  expect(await failureOf(iop(`dev --port ${busy.port}`))).toMatch(/already in use.*--port 0/s);
  expect(await failureOf(iop('dev --port 0 --config gone.toml'))).toContain('There is no gone.toml');
  expect(await failureOf(iop('dev --port 0', { cwd }))).toContain('GPU_KEY=... iop dev');
  await busy.stop();
});
