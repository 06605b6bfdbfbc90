import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noLlama, startLlama } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { until } from '../support/http.ts';

const MAX_CALLS = 5000;

describe.skipIf(noLlama)('two real llama-servers under load', () => {
  const servers = {};
  let gateway;
  beforeAll(async () => {
    [servers.a, servers.b] = await Promise.all([startLlama(), startLlama()]);
    gateway = await startGateway({
      catalog: {
        providers: { a: { type: 'openai', url: servers.a.url }, b: { type: 'openai', url: servers.b.url } },
        models: { tiny: { targets: [{ provider: 'a' }, { provider: 'b' }] } },
      },
    });
  });
  afterAll(() => Promise.all([gateway?.stop(), servers.a?.stop(), servers.b?.stop()]));

  /** Keeps four callers busy while `during` runs. It is given a way to wait for a provider to serve more of them. */
  async function underLoad(during) {
    const calls = [];
    let [going, started] = [true, 0];
    const callers = [false, false, true, true].map(async (stream) => {
      while (going && started++ < MAX_CALLS) {
        const reply = await gateway.chat('tiny', { stream, messages: [{ role: 'user', content: `call ${started}` }] });
        calls.push({ reply, record: await gateway.recordOf(reply) });
      }
    });
    const serves = (provider) => {
      const from = calls.length;
      const served = () =>
        calls.slice(from).filter(({ record }) => record.provider === provider && record.outcome === 'ok');
      return until(`${provider} to serve`, () => served().length >= 10, 40_000);
    };
    await during(serves).finally(() => {
      going = false;
    });
    await Promise.all(callers);
    return calls;
  }

  test('killing one fails no request that had not begun its reply, and it serves again after a restart', async () => {
    const calls = await underLoad(async (serves) => {
      await serves('a');
      await servers.a.stop('SIGKILL');
      await serves('b');
      servers.a = await startLlama({ port: servers.a.port });
      await serves('a');
    });
    expect(calls.filter(({ reply }) => reply.status !== 200).map(({ record }) => record)).toEqual([]);
    expect(calls.some(({ record }) => record.attempts.length === 2)).toBe(true);
    for (const { reply, record } of calls) expect(record.outcome).toBe(reply.complete ? 'ok' : 'truncated');
  }, 90_000);

  test('draining one, then stopping it, fails none at all', async () => {
    const calls = await underLoad(async (serves) => {
      await serves('b');
      await until(
        'b to drain',
        async () => (await gateway.admin.call('drainProvider', { params: { name: 'b' } })).running === 0,
      );
      await servers.b.stop('SIGKILL');
      await serves('a');
    });
    expect(
      calls.filter(({ reply, record }) => !reply.complete || record.outcome !== 'ok' || record.attempts.length > 1),
    ).toEqual([]);
  }, 90_000);
});
