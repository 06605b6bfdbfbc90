import { once } from 'node:events';
import { connect } from 'node:net';
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { adminClient } from '../../src/client/admin.ts';
import { ask, contentOf, runnerCatalog, startScriptedOllama, untilOpen, untilTestEnds } from '../runners/support.ts';
import { startGateway } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { beginStream, chunk, completion, replyJson, startProvider } from '../support/provider.ts';
import { connectRunner } from '../support/runner.ts';
import { catalogText, folder, startDev } from './support/cli.ts';

const PROMPTLY = { timeout: 1000 };

let provider;
beforeAll(async () => {
  provider = await startProvider();
});
beforeEach(() => void provider.reset());
afterAll(() => provider.stop());

/** A call on a bare socket. `leave` sends FIN and reads on, so that workerd never gets a reset by accident. */
function openCall({ url, key }, model, fields = {}) {
  const body = JSON.stringify({ model, messages: [{ role: 'user', content: 'left' }], ...fields });
  const { host, hostname, port } = new URL(url);
  const socket = connect({ host: hostname, port });
  onTestFinished(() => void socket.destroy());
  const call = { socket, received: '', leave: () => socket.end() };
  socket.on('error', () => {}).on('data', (bytes) => (call.received += bytes));
  const headers = `host: ${host}\r\nauthorization: Bearer ${key}\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
  socket.write(`POST /v1/chat/completions HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
  return call;
}

const newest = async (admin) => (await admin.call('listRequests', { query: { limit: 1 } })).records[0];

/** Leaves the call that the gateway took last, and gives a function that reads its record's outcome. */
async function leaveNewest({ admin }, call) {
  const { id } = await until('the call to be recorded', async () => {
    const record = await newest(admin);
    return record?.outcome === 'running' && record;
  });
  call.leave();
  return async () => (await admin.call('getRequest', { params: { id } })).outcome;
}

describe('a caller who plainly closes its connection to iop dev', () => {
  let dev;
  let gateway;
  beforeAll(async () => {
    dev = await startDev([], { cwd: folder({ 'iop.toml': catalogText(provider.url) }) });
    gateway = { url: dev.url, key: dev.api_key, admin: adminClient(dev.url, dev.admin_token) };
  });
  afterAll(() => dev.stop());

  test.each([
    ['an unstreamed call', false],
    ['a stream with no headers yet', true],
  ])('cancels %s', async (_, stream) => {
    provider.reply = () => {};
    const call = openCall(gateway, 'm', { stream });
    const request = await until('the provider to be called', () => provider.seen[0]);
    const outcome = await leaveNewest(gateway, call);
    await expect.poll(() => request.closed, PROMPTLY).toBe(true);
    await expect.poll(outcome).toBe('cancelled');
  });

  test('cancels a stream that has gone silent', async () => {
    provider.reply = (response) => beginStream(response).write(chunk({ content: 'first' }));
    const call = openCall(gateway, 'm', { stream: true });
    await until('the first chunk', () => call.received.includes('first'));
    const outcome = await leaveNewest(gateway, call);
    await expect.poll(() => provider.seen[0].closed, PROMPTLY).toBe(true);
    await expect.poll(outcome).toBe('cancelled');
  });

  test('leaves nothing but request lines in the output, also when the connection is idle', async () => {
    const unused = connect({ host: '127.0.0.1', port: new URL(dev.url).port });
    await once(unused.end().resume(), 'close');
    for (const leave of ['end', 'resetAndDestroy']) {
      const { socket } = openCall(gateway, 'm');
      await once(socket, 'data');
      await once(socket[leave](), 'close');
    }
    // The runtime logs in order, so whatever the closes caused comes before this call's line.
    await dev.chat('last-call');
    await dev.child.prints('stderr', 'last-call');
    expect(dev.child.seen.stderr).not.toContain('worker:');
  });
});

describe('a caller who plainly closes while it waits', () => {
  let gateway;
  beforeAll(async () => {
    const { providers, models } = runnerCatalog({ queued: {}, direct: { dispatch: 'direct' } });
    providers.single = { type: 'openai', url: provider.url, max_concurrency: 1 };
    models.single = { targets: [{ provider: 'single', model: 'served' }] };
    gateway = await startGateway({ catalog: { providers, models } });
  });
  afterAll(() => gateway.stop());

  test('for a max_concurrency slot never reaches the provider', async () => {
    const held = Promise.withResolvers();
    provider.reply = held.resolve;
    const first = ask(gateway, 'single', 'first');
    const response = await held.promise;
    const call = openCall(gateway, 'single');
    await untilOpen(gateway, 2);
    await expect.poll(await leaveNewest(gateway, call), PROMPTLY).toBe('cancelled');

    provider.reply = replyJson(completion());
    provider.reply(response);
    expect([(await first).status, (await ask(gateway, 'single', 'last')).status]).toEqual([200, 200]);
    expect(provider.seen.map(({ text }) => JSON.parse(text).messages[0].content)).toEqual(['first', 'last']);
  });

  describe.each(['queued', 'direct'])('with %s dispatch', (model) => {
    async function ollamaBehindRunner() {
      const ollama = await startScriptedOllama();
      untilTestEnds(gateway, await connectRunner(gateway, { providers: [model], config: ollama.config(1) }));
      await untilOpen(gateway, 0);
      return ollama;
    }

    test('for an unstreamed run stops it at the runner', async () => {
      const ollama = await ollamaBehindRunner();
      const call = openCall(gateway, model);
      const run = await ollama.call(0);
      const outcome = await leaveNewest(gateway, call);
      await expect.poll(() => run.closed, PROMPTLY).toBe(true);
      await expect.poll(outcome).toBe('cancelled');
    });

    test("for a runner's slot never starts its run", async () => {
      const ollama = await ollamaBehindRunner();
      const first = ask(gateway, model, 'first');
      const run = await ollama.call(0);
      const call = openCall(gateway, model);
      await untilOpen(gateway, 2);
      await expect.poll(await leaveNewest(gateway, call), PROMPTLY).toBe('cancelled');

      ollama.answer = (next) => next.finish('done');
      run.finish('done');
      expect([contentOf(await first), contentOf(await ask(gateway, model, 'last'))]).toEqual(['done', 'done']);
      expect(ollama.prompts()).toEqual(['first', 'last']);
    });
  });
});
