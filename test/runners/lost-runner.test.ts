import { rmSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startGateway, temporaryDir } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { busySlots, connections, connectRunner, spawnRunner } from '../support/runner.ts';
import {
  ask,
  codeOf,
  contentOf,
  countedCommand,
  playRunner,
  runnerCatalog,
  startScriptedOllama,
  untilConnected,
  untilOpen,
  untilTestEnds,
} from './support.ts';

const catalog = runnerCatalog({ p: {} });
let gateway;
const replies = [];

function call(...args) {
  replies.push(ask(gateway, 'p', ...args));
  return replies.at(-1);
}

const spawn = async (config) => untilTestEnds(gateway, await spawnRunner(gateway, { providers: ['p'], config }));
const standBy = async (config) => untilTestEnds(gateway, await connectRunner(gateway, { providers: ['p'], config }));

beforeAll(async () => {
  gateway = await startGateway({ catalog });
});
afterAll(() => gateway.stop());

afterEach(async () => {
  const ids = (await Promise.all(replies)).map(({ headers }) => headers['x-iop-request-id']);
  await untilOpen(gateway, 0);
  await expect.poll(() => busySlots(gateway)).toBe(0);
  const recorded = async () => (await gateway.admin.call('listRequests')).records.map(({ id }) => id).sort();
  await expect.poll(recorded).toEqual(ids.sort());
});

test('a runner killed while idle leaves a quick no_runner', async () => {
  await (await spawn(countedCommand().config)).stop();
  await untilConnected(gateway, 0);
  expect(codeOf(await call())).toEqual([503, 'no_runner']);
});

test('when the only runner is killed, its run and those queued behind it fail at once', async () => {
  const ollama = await startScriptedOllama();
  const runner = await spawn(ollama.config());
  const running = call();
  await ollama.call(0);
  const queued = call();
  await untilOpen(gateway, 2);
  await runner.stop();
  expect(codeOf(await running)).toEqual([502, 'run_failed']);
  expect(codeOf(await queued)).toEqual([503, 'no_runner']);
});

test('a run that had no output yet moves to another runner', async () => {
  const [first, second] = [await startScriptedOllama(), await startScriptedOllama()];
  const runner = await spawn(first.config());
  const reply = call('moved');
  await first.call(0);
  second.answer = (next) => next.finish(`${next.prompt} here`);
  await standBy(second.config());
  await runner.stop();
  expect(contentOf(await reply)).toBe('moved here');
});

test('a run that loses two runners is not tried on a third', async () => {
  const runners = [await playRunner(gateway, 'p'), await playRunner(gateway, 'p'), await playRunner(gateway, 'p')];
  const reply = call();
  for (const runner of runners.slice(0, 2)) {
    await runner.next('run');
    runner.socket.terminate();
  }
  expect(codeOf(await reply)).toEqual([502, 'run_failed']);
  expect(runners[2].frames).toEqual([]);
  runners[2].socket.terminate();
  await untilConnected(gateway, 0);
});

test('a runner killed mid-stream ends the stream with an error, and the run is not repeated', async () => {
  const ollama = await startScriptedOllama();
  ollama.answer = (next) => next.say('partial');
  const runner = await spawn(ollama.config());
  let received = '';
  const pending = call('hi', { stream: true }, { onData: (text) => (received = text) });
  await until('the first token', () => received.includes('partial'));
  await standBy(ollama.config());
  await runner.stop();
  const reply = await pending;
  expect(reply.text).toContain('"code":"run_failed"');
  expect(reply.text).not.toContain('"finish_reason":"');
  expect((await gateway.recordOf(reply)).outcome).toBe('run_error');
  expect(ollama.calls).toHaveLength(1);
});

test('a command never starts twice, while one still queued moves to another runner', async () => {
  const command = countedCommand();
  const runner = await spawn(command.config);
  const running = call('hold');
  await expect.poll(command.starts).toEqual(['hold']);
  const queued = call('queued');
  await untilOpen(gateway, 2);
  await standBy(command.config);
  await runner.stop();
  expect(codeOf(await running)).toEqual([502, 'run_failed']);
  expect(contentOf(await queued)).toBe('queued');
  expect(command.starts()).toEqual(['hold', 'queued']);
});

test('a frozen runner is dropped for its silence, and comes back with its slots free', async () => {
  const ollama = await startScriptedOllama();
  const runner = await spawn({ ...ollama.config(), heartbeat_s: 1 });
  const reply = call();
  await ollama.call(0);
  runner.child.kill('SIGSTOP');
  expect(codeOf(await reply)).toEqual([502, 'run_failed']);
  expect(await connections(gateway)).toEqual([]);

  runner.child.kill('SIGCONT');
  await untilConnected(gateway, 1);
  expect(ollama.calls[0].closed).toBe(true);
  ollama.answer = (next) => next.finish('back');
  expect(contentOf(await call())).toBe('back');
});

test('after the gateway restarts, the runner has stopped its old run and serves again', async () => {
  const stateDir = temporaryDir();
  let restarted = await startGateway({ catalog, stateDir });
  const command = countedCommand();
  const runner = await spawnRunner(restarted, { providers: ['p'], config: command.config });
  onTestFinished(async () => {
    await Promise.all([runner.stop(), restarted.stop()]);
    rmSync(stateDir, { recursive: true });
  });
  const cut = ask(restarted, 'p', 'hold');
  await expect.poll(command.starts).toEqual(['hold']);
  await restarted.stop();
  expect((await cut).complete).toBe(false);

  restarted = await startGateway({ stateDir, key: restarted.key, port: Number(new URL(restarted.url).port) });
  await until('the runner to return', async () => (await connections(restarted)).length, 20_000);
  expect(contentOf(await ask(restarted, 'p', 'again'))).toBe('again');
  expect(command.starts()).toEqual(['hold', 'again']);
  expect((await restarted.admin.call('listRequests')).records).toHaveLength(2);
});
