import { afterAll, beforeAll, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.ts';
import { freePort, until } from '../support/http.ts';
import { catalogFor, chunk, completion, DONE, replyJson, replyStream, startProvider } from '../support/provider.ts';
import { against, failureOf, iop, jsonOf } from './support/cli.ts';

let gateway;
let provider;
const cli = (args) => iop(args, against(gateway));

beforeAll(async () => {
  provider = await startProvider();
  gateway = await startGateway({ catalog: catalogFor(provider) });
});
afterAll(() => Promise.all([gateway.stop(), provider.stop()]));

test('drain --wait returns only when the open request has ended, and resume undoes it', async () => {
  const release = Promise.withResolvers();
  provider.reply = (response) => release.promise.then(() => replyJson(completion())(response));
  const open = gateway.chat('m');
  await until('the request to be open', async () => (await gateway.admin.call('getStatus')).providers[0].running);

  expect(await failureOf(cli('providers drain p --timeout 0s'))).toContain('still has 1 open request');
  const waiting = cli('providers drain p --wait --json');
  await waiting.prints('stderr', 'Waiting for');
  expect(waiting.seen.exited).toBe(false);
  release.resolve();
  expect(await jsonOf(waiting)).toEqual({ name: 'p', drained: true, running: 0, quiet: true });
  expect((await open).status).toBe(200);
  expect((await cli('status')).stdout).toMatch(/p +drained/);

  await jsonOf(cli('providers resume p --json'));
  expect((await gateway.chat('m')).status).toBe(200);
  expect(await failureOf(cli('providers drain nobody'))).toContain('nobody');
});

test('status and doctor exit 0 when all is well, and 1 with the fix when a provider is down', async () => {
  provider.reply = replyStream(chunk({ content: 'a' }), chunk({ content: 'b' }), chunk({}, 'stop'), DONE);
  expect((await jsonOf(cli('status --json'))).providers).toMatchObject([{ name: 'p', up: true }]);
  expect((await jsonOf(cli('doctor --json'))).checks).toContainEqual(
    expect.objectContaining({ check: 'model', result: 'pass' }),
  );

  await gateway.apply(catalogFor({ url: `http://127.0.0.1:${await freePort()}/v1` }));
  expect(await cli('status')).toMatchObject({ exitCode: 1, stdout: expect.stringMatching(/p +down/) });
  expect(await cli('doctor')).toMatchObject({ exitCode: 1, stdout: expect.stringContaining('To fix p (reachable)') });
});

test('runner tokens are made for several providers, listed without the token, and revoked', async () => {
  await gateway.apply({ providers: { a: { type: 'runner' }, b: { type: 'runner' }, c: { type: 'runner' } } });
  const made = await jsonOf(cli('runners create box --provider a b --provider c --json'));
  expect(made.providers).toEqual(['a', 'b', 'c']);
  const { stdout } = await cli('runners list');
  expect(stdout).toMatch(/box +offline +a, b, c/);
  expect(stdout).not.toContain(made.token);
  await jsonOf(cli('runners revoke box --json'));
  expect((await gateway.admin.call('listRunners')).runners).toEqual([]);
});
