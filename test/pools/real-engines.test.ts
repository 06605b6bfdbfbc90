import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { noLlama, noOllama, noVllm, START_TIMEOUT_MS, startLlama, startOllama, startVllm } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { sleep, until } from '../support/http.ts';
import { connectRunner } from '../support/runner.ts';

const CALLERS = 4;
const MAX_CALLS_EACH = 3000;
const TIMEOUT_MS = START_TIMEOUT_MS + 60_000;
const START = {
  vllm: (options) => startVllm({ ...options, env: { VLLM_KEEP_ALIVE_ON_ENGINE_DEATH: '1' } }),
  llama: startLlama,
  ollama: startOllama,
};

describe.skipIf(noVllm || noLlama || noOllama)(
  'real vLLM, llama-server and Ollama in one model',
  { timeout: TIMEOUT_MS },
  () => {
    const engines = {};
    let gateway;
    let runner;

    beforeAll(async () => {
      await Promise.all(
        Object.entries(START).map(async ([name, start]) => Object.assign(engines, { [name]: await start() })),
      );
      const providers = {
        vllm: { type: 'openai', url: engines.vllm.url, engine: 'vllm' },
        llama: { type: 'openai', url: engines.llama.url, engine: 'llamacpp', max_concurrency: 2 },
        ollama: { type: 'runner' },
      };
      const targets = Object.keys(providers).map((provider) => ({ provider, model: 'tiny' }));
      gateway = await startGateway({ catalog: { providers, models: { m: { targets, think: false } } } });
      const config = { backends: { tiny: { adapter: 'ollama', url: engines.ollama.url, concurrency: 2 } } };
      runner = await connectRunner(gateway, { providers: ['ollama'], config });
    }, TIMEOUT_MS);
    afterAll(() =>
      Promise.all([runner?.stop(), gateway?.stop(), ...Object.values(engines).map((engine) => engine.stop())]),
    );

    let asked = 0;
    async function call(stream) {
      const startedAt = performance.now();
      const messages = [{ role: 'user', content: `question ${asked++}` }];
      const result = { startedAt, text: '' };
      try {
        const { data, response } = await gateway.openai.chat.completions
          .create({ model: 'm', messages, stream })
          .withResponse();
        result.provider = response.headers.get('x-iop-provider');
        if (!stream) result.text = data.choices[0].message.content;
        else for await (const { choices } of data) result.text += choices[0]?.delta.content ?? '';
      } catch (error) {
        result.text = `${error}`;
      }
      return { ...result, tookMs: performance.now() - startedAt };
    }

    /** Callers who go on until `stop`, which gives every result. */
    function steadyLoad() {
      const results = [];
      let running = true;
      const callers = Array.from({ length: CALLERS }, async (_, caller) => {
        for (let calls = 0; running && calls < MAX_CALLS_EACH; calls++, await sleep(100))
          results.push(await call(caller % 2 > 0));
      });
      const stop = async () => {
        running = false;
        await Promise.all(callers);
        return results;
      };
      onTestFinished(stop);
      const since = (time) => results.filter(({ startedAt }) => startedAt > time);
      return {
        stop,
        untilServedBy: (name, time = performance.now()) =>
          until(`${name} to serve`, () => since(time).some(({ provider }) => provider === name), 30_000),
        untilEnded: (count, time) => until(`${count} calls`, () => since(time).length >= count, 30_000),
      };
    }

    const status = async (name) => (await gateway.admin.call('getStatus')).providers.find((it) => it.name === name);
    const admin = (route, name) => gateway.admin.call(route, { params: { name } });
    const restart = async (name) => Object.assign(engines, { [name]: await START[name]({ port: engines[name].port }) });
    const OUTAGES = {
      frozen: [(name) => engines[name].signal('SIGSTOP'), (name) => engines[name].signal('SIGCONT')],
      drained: [
        (name) => until('the drain', async () => (await admin('drainProvider', name)).quiet),
        (name) => admin('resumeProvider', name),
      ],
      killed: [(name) => engines[name].stop('SIGKILL'), restart],
    };

    test.each(Object.keys(OUTAGES).flatMap((how) => Object.keys(START).map((name) => [name, how])))(
      'with %s %s no new request fails or waits 10 s, and it gets traffic again once it is back',
      async (name, how) => {
        const [begin, end] = OUTAGES[how];
        const load = steadyLoad();
        await load.untilServedBy(name);
        await begin(name);
        const outAt = performance.now();
        await load.untilEnded(40, outAt);
        expect(await status(name)).toMatchObject(how === 'drained' ? { drained: true } : { up: false });
        const backAt = performance.now();
        await end(name);
        await load.untilServedBy(name);

        const results = await load.stop();
        const later = results.filter(({ startedAt }) => startedAt > outAt);
        expect(new Set(later.map(({ text }) => text))).toEqual(new Set(['Hello from tiny 한국!']));
        expect(Math.max(...results.map(({ tookMs }) => tookMs))).toBeLessThan(10_000);
        expect(later.filter((it) => it.provider === name && it.startedAt + it.tookMs < backAt)).toEqual([]);
      },
    );

    test('a vLLM whose engine hangs behind its live server loses its traffic, and gets it back', async () => {
      engines.vllm.signalEngineCore('SIGSTOP');
      const impatient = () =>
        gateway.chat('m', { prompt_cache_key: `${asked++}` }, { signal: AbortSignal.timeout(5000) });
      await until(
        'it to be found out',
        async () => (await impatient()) && gateway.logs.join().includes('stuck'),
        90_000,
      );
      for (let calls = 0; calls < 20; calls++) expect((await impatient()).status).toBe(200);
      engines.vllm.signalEngineCore('SIGCONT');
      await until('traffic to return', async () => (await call(false)).provider === 'vllm', 30_000);
    });

    test('a vLLM whose engine has died, and which still lists its model, is down and loses its traffic', async () => {
      engines.vllm.signalEngineCore('SIGKILL');
      await until('vLLM to notice', async () => (await fetch(`${engines.vllm.origin}/health`)).status >= 500, 30_000);
      expect((await fetch(`${engines.vllm.url}/models`)).status).toBe(200);
      const results = [];
      while (results.length < 40) results.push(await call(false));
      expect(results.filter(({ provider }) => !provider).length).toBeLessThanOrEqual(3);
      const detail = 'Its /health answers 500.';
      expect(await status('vllm')).toMatchObject({ up: false, detail });
      const { checks } = await gateway.admin.call('runDoctor');
      expect(checks.filter(({ result }) => result === 'fail')).toMatchObject([{ provider: 'vllm', detail }]);
    });
  },
);
