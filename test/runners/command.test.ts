import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { RunnerConfig, startRunner } from '../../src/runner/index.ts';
import { startGateway } from '../support/gateway.ts';
import { listen, send } from '../support/http.ts';
import { replyJson } from '../support/provider.ts';
import { connections, launchRunner, newRunnerToken, spawnRunner } from '../support/runner.ts';
import {
  ask,
  codeOf,
  contentOf,
  runnerCatalog,
  runnerHeaders,
  startScriptedOllama,
  untilConnected,
  untilTestEnds,
} from './support.ts';

const CAT = { backends: { b: { adapter: 'command', command: ['cat'] } } };
let gateway;

const spawn = async (options) => untilTestEnds(gateway, await spawnRunner(gateway, { providers: ['p'], ...options }));

async function failureOf(options) {
  const runner = launchRunner({ url: gateway.url, token: 'iop_runner_0', config: CAT, ...options });
  onTestFinished(() => runner.stop());
  expect(await runner.exited).toBe(1);
  return runner.output;
}

async function standIn(handler) {
  const server = await listen(handler);
  onTestFinished(server.stop);
  return server;
}

beforeAll(async () => {
  gateway = await startGateway({ catalog: runnerCatalog({ p: {} }) });
});
afterAll(() => gateway.stop());

describe('stopping', () => {
  async function drainingWithOneRun() {
    const ollama = await startScriptedOllama();
    const runner = await spawn({ config: ollama.config(2) });
    const reply = ask(gateway, 'p');
    const call = await ollama.call(0);
    runner.child.kill('SIGTERM');
    await expect.poll(() => connections(gateway)).toMatchObject([{ draining: true }]);
    return { runner, reply, call };
  }

  test('SIGTERM lets the open run finish, takes no other, and exits with 0', async () => {
    const { runner, reply, call } = await drainingWithOneRun();
    expect(codeOf(await ask(gateway, 'p'))).toEqual([503, 'no_runner']);
    call.finish('finished');
    expect(contentOf(await reply)).toBe('finished');
    expect(await runner.exited).toBe(0);
  });

  test('a second signal cancels the open run', async () => {
    const { runner, reply } = await drainingWithOneRun();
    await runner.stop('SIGTERM');
    expect(codeOf(await reply)).toEqual([502, 'run_failed']);
  });

  test('an idle runner exits at once', async () => {
    const ollama = await startScriptedOllama();
    const runner = await spawn({ args: ['--ollama', `${ollama.url}/`] });
    expect(runner.output).toContain('Ollama has no models yet');
    expect(await runner.stop('SIGTERM')).toBe(0);
  });
});

describe('tokens', () => {
  test('revoking closes every socket, ends the open run, and frees the name', async () => {
    const ollama = await startScriptedOllama();
    const runner = await spawn({ providers: ['p', 'q'], config: ollama.config() });
    const reply = ask(gateway, 'p');
    await ollama.call(0);
    await gateway.admin.call('revokeRunner', { params: { name: runner.name } });
    expect(codeOf(await reply)).toEqual([502, 'run_failed']);
    expect(await runner.exited).toBe(1);
    expect(runner.output).toContain("This runner's token was revoked.");

    await gateway.admin.call('createRunner', { body: { name: runner.name, providers: ['p'] } });
    await untilConnected(gateway, 0);
    expect(await failureOf({ token: runner.token })).toContain('not a runner token of this gateway');
  });

  test('a token is shown once, and a name is used once', async () => {
    const { name, token } = await newRunnerToken(gateway, ['p', 'p']);
    const { runners } = await gateway.admin.call('listRunners');
    expect(runners).toContainEqual({ name, providers: ['p'], created_at: expect.any(String), connections: [] });
    expect(JSON.stringify(runners)).not.toContain(token);
    const again = gateway.admin.call('createRunner', { body: { name, providers: ['q'] } });
    await expect(again).rejects.toMatchObject({ status: 409 });
    const unknown = gateway.admin.call('revokeRunner', { params: { name: 'nobody' } });
    await expect(unknown).rejects.toMatchObject({ status: 404 });
  });

  test('a token is good for its own providers, and for nothing else', async () => {
    const { token } = await newRunnerToken(gateway, ['p']);
    const get = async (path, key) =>
      (await send(gateway.url + path, { method: 'GET', headers: runnerHeaders(key) })).status;
    expect(await get('/runner', token)).toBe(200);
    expect(await get('/runner/q', token)).toBe(403);
    expect(await get('/v1/models', token)).toBe(401);
    expect(await get('/admin/v1/runners', token)).toBe(401);
    expect(await get('/runner', gateway.key)).toBe(401);
  });
});

describe('a runner that cannot serve says why', () => {
  test('its protocol does not fit', async () => {
    const { token } = await newRunnerToken(gateway, ['p']);
    const asOldRunner = await standIn(async ({ url }, response) => {
      const headers = { ...runnerHeaders(token), 'x-iop-protocol': '0.9' };
      const { text, status } = await send(gateway.url + url, { method: 'GET', headers });
      replyJson(text, status)(response);
    });
    expect(await failureOf({ url: asOldRunner.origin })).toMatch(
      /speaks protocol 0\.9, .* Run the same version of iop/,
    );
  });

  test('IOP_URL is some other server', async () => {
    const other = await standIn((_, response) => response.writeHead(404).end('<h1>Not found</h1>'));
    expect(await failureOf({ url: other.origin })).toContain('answered 404, and not as an IOP gateway does');
  });

  test.each([
    ['no token', { token: '' }, 'IOP_RUNNER_TOKEN is not set'],
    ['nothing to serve', { config: undefined }, 'There is no runner.toml here'],
    ['a misspelt key', { config: '[tunnel.a]\nurl = "http://127.0.0.1:1"' }, 'did you mean "tunnels"?'],
  ])('%s', async (_, options, message) => {
    expect(await failureOf(options)).toContain(message);
  });
});

test('a runner waits for a gateway that is failing, and leaves one that has gone silent', async () => {
  let asked = 0;
  const silent = await standIn((_, response) =>
    replyJson({ name: 'r', providers: ['p'] }, ++asked === 1 ? 503 : 200)(response),
  );
  let sockets = 0;
  new WebSocketServer({ server: silent.server }).on('connection', () => sockets++);
  const logs = [];
  const config = RunnerConfig.parse({ ...CAT, heartbeat_s: 0.1 });
  const runner = startRunner({ url: silent.origin, token: 't', config, log: (line) => logs.push(line) });
  await expect.poll(() => sockets).toBeGreaterThan(1);
  await runner.stop();
  expect(logs.slice(0, 2)).toEqual([
    expect.stringContaining('(503); trying again'),
    expect.stringContaining('(the gateway stopped answering); trying again'),
  ]);
});
