// Records against the engines' own token counters.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { noLlama, noOllama, noVllm, START_TIMEOUT_MS, startLlama, startOllama, startVllm } from '../support/engines.ts';
import { startGateway } from '../support/gateway.ts';
import { send, sleep, until } from '../support/http.ts';
import { connectRunner } from '../support/runner.ts';

const say = (content) => [{ role: 'user', content }];
const messages = say('Hello there, my friend. How are you on this fine day?');
const prompts = (count) => Array.from({ length: count }, (_, at) => `${at} ${'word '.repeat(1 + (at % 7))}`);
const INCLUDE = { stream: true, stream_options: { include_usage: true } };
const CONTINUOUS = { stream: true, stream_options: { include_usage: true, continuous_usage_stats: true } };

const SINGLE = [
  ['chat/completions', { messages }],
  ['completions', { prompt: 'Once upon a time', max_tokens: 6 }],
  ['responses', { input: messages }],
];
const SEVERAL = [
  ['chat/completions', { messages, n: 4, temperature: 1 }],
  ['completions', { prompt: prompts(50), max_tokens: 6 }],
  ['completions', { prompt: prompts(3), n: 2, max_tokens: 6, temperature: 1 }],
  [
    'completions',
    {
      prompt: [
        [70, 71, 72],
        [73, 74],
      ],
      max_tokens: 6,
    },
  ],
];
const MESSAGES = ['messages', { messages, max_tokens: 50 }];

const inEachWay = (calls, ways) =>
  calls.flatMap(([path, body]) =>
    ways.filter((way) => path.endsWith('completions') || !way.stream_options).map((way) => [path, { ...body, ...way }]),
  );

const isReported = ({ source }) => source === 'provider_reported';

/** Each is exact or marked otherwise, and `exact` says which the engine has reported in full. */
function expectHonest(usage, truth, exact, what) {
  for (const [name, value] of Object.entries(truth)) {
    const count = usage[`${name}_tokens`];
    if (exact?.includes(name) || isReported(count)) {
      expect(count, `${name} of ${what}`).toEqual({ value, source: 'provider_reported' });
    }
  }
}

function useEngine(start, counterNames, isIdle) {
  const rig = {};
  beforeAll(async () => {
    rig.engine = await start();
    const providers = { gpu: { type: 'openai', url: rig.engine.url } };
    rig.gateway = await startGateway({ catalog: { providers, models: { tiny: { targets: [{ provider: 'gpu' }] } } } });
  }, 2 * START_TIMEOUT_MS);
  afterAll(() => Promise.all([rig.gateway?.stop(), rig.engine?.stop()]));

  /** Once the engine has nothing running and they have stopped moving. */
  async function counters() {
    let last;
    return until('the counters to settle', async () => {
      await sleep(25);
      const text = await (await fetch(`${rig.engine.origin}/metrics`)).text();
      const read = (name) => Number(text.match(new RegExp(`^\\w+:${name}\\S* (\\S+)$`, 'm'))[1]);
      const [before, now] = [last, counterNames.map(read)];
      last = now;
      return read(isIdle) === 0 && String(before) === String(now) && now;
    });
  }

  rig.measure = async (path, body, sendOptions) => {
    const before = await counters();
    const reply = await rig.gateway.post(path, { model: 'tiny', ...body }, sendOptions?.());
    // llama-server looks for callers who have left only after a second in which it has been asked nothing.
    if (!reply.status) await sleep(1500);
    const [input, output] = (await counters()).map((value, at) => value - before[at]);
    const [{ id }] = (await rig.gateway.admin.call('listRequests')).records;
    return { reply, input, output, ...(await rig.gateway.recordOf(id)) };
  };
  return rig;
}

const leaveMidway = () => ({ onData: (text, hangUp) => text.length > 60_000 && hangUp() });
const leaveSoon = () => ({ signal: AbortSignal.timeout(300) });
const FOREVER = { messages: say('[forever]'), max_tokens: 8000, temperature: 1 };

describe.skipIf(noVllm)('a real vLLM', () => {
  const rig = useEngine(startVllm, ['prompt_tokens_total', 'generation_tokens_total'], 'num_requests_running');

  test('every call that ends has exact counts, unless it is a stream that asked for none', async () => {
    for (const [path, body] of inEachWay([...SINGLE, ...SEVERAL], [{}, { stream: true }, INCLUDE, CONTINUOUS])) {
      const { usage, outcome, input, output } = await rig.measure(path, body);
      const isSilent = body.stream && !body.stream_options && path !== 'responses';
      // Its counter takes a prompt once for each choice, and its replies once.
      const truth = { input: input / (body.n ?? 1), output };
      expectHonest(usage, truth, isSilent ? [] : ['input', 'output'], JSON.stringify(body));
      expect([outcome, usage.total_tokens.source]).toEqual(['ok', isSilent ? 'estimated' : 'provider_reported']);
    }
  }, 120_000);

  test.each([
    ['chat/completions', { ...FOREVER, n: 3 }],
    ['completions', { prompt: ['[forever]', 'a [forever]', 'bb [forever]'], max_tokens: 8000 }],
  ])('a caller who leaves a stream of three on %s is charged for all three', async (path, body) => {
    const { usage, outcome, input, output } = await rig.measure(path, { ...body, ...CONTINUOUS }, leaveMidway);
    expectHonest(usage, { input: input / (body.n ?? 1), output }, ['input']);
    expect([outcome, usage.output_tokens.source]).toEqual(['cancelled', 'estimated']);
    expect(usage.output_tokens.value / output).toSatisfy((share) => share > 0.6 && share <= 1);
  });

  test('a caller who leaves an unstreamed call stops it, and its output is unknown', async () => {
    const { usage, output } = await rig.measure('chat/completions', FOREVER, leaveSoon);
    expect([usage.output_tokens.value, usage.total_tokens.value, output < 2000]).toEqual([null, null, true]);
  });
});

describe.skipIf(noLlama)('a real llama-server', () => {
  const start = () => startLlama({ args: ['--metrics'] });
  const rig = useEngine(start, ['prompt_tokens_total', 'tokens_predicted_total'], 'requests_processing');

  test('one choice has exact counts on every API, and what its counter skipped is what was cached', async () => {
    for (const [path, body] of inEachWay([...SINGLE, MESSAGES], [{}, { stream: true }, INCLUDE])) {
      const { usage, input, output } = await rig.measure(path, body);
      const truth = { input: input + usage.cached_tokens.value, output };
      expectHonest(usage, truth, ['input', 'output'], JSON.stringify(body));
    }
  });

  test('several have their sum where it is streamed, and else a close estimate that says so', async () => {
    const responses = ['responses', { input: messages, n: 2 }];
    for (const [path, body] of inEachWay([...SEVERAL, responses], [{}, { stream: true }, INCLUDE])) {
      const { usage, output } = await rig.measure(path, body);
      // With no cache and one choice, its counter has each prompt once.
      const { input } = await rig.measure(path, { ...body, n: 1, cache_prompt: false });
      const isExact = body.stream || path === 'responses';
      expectHonest(usage, { input, output }, isExact ? ['input', 'output'] : [], JSON.stringify(body));
      expect(usage.total_tokens.value / (input + output)).toSatisfy((share) => share > 0.8 && share < 1.25);
    }
  }, 120_000);

  test.each([
    ['a stream', { stream: true, n: 2, timings_per_token: true }, leaveMidway],
    ['an unstreamed call', {}, leaveSoon],
  ])('a caller who leaves %s stops it, and no output is passed off as reported', async (_, way, leave) => {
    const { usage, outcome, reply } = await rig.measure(
      'chat/completions',
      { ...FOREVER, max_tokens: 30_000, ...way },
      leave,
    );
    expect([outcome, reply.complete, isReported(usage.output_tokens)]).toEqual(['cancelled', false, false]);
    expect(usage.total_tokens.value === null).toBe(!way.stream);
    const slots = await (await fetch(`${rig.engine.origin}/slots`)).json();
    expect(Math.max(...slots.map(({ next_token }) => next_token?.[0]?.n_decoded ?? 0))).toBeLessThan(20_000);
  });
});

describe.skipIf(noOllama)('a real Ollama', () => {
  let ollama;
  let gateway;
  let runner;
  beforeAll(async () => {
    ollama = await startOllama();
    gateway = await startGateway({
      catalog: {
        providers: { direct: { type: 'openai', url: `${ollama.origin}/v1` }, office: { type: 'runner' } },
        models: Object.fromEntries(
          ['direct', 'office'].map((provider) => [provider, { targets: [{ provider, model: 'tiny' }] }]),
        ),
      },
    });
    const backends = { tiny: { adapter: 'ollama', url: ollama.url } };
    runner = await connectRunner(gateway, { providers: ['office'], config: { backends } });
  }, START_TIMEOUT_MS);
  afterAll(async () => {
    await runner?.stop();
    await Promise.all([gateway?.stop(), ollama?.stop('SIGKILL')]);
  });

  const native = async (path, body) =>
    (await send(`${ollama.url}/api/${path}`, { body: { model: 'tiny', stream: false, ...body } })).json();

  test.each(['direct', 'office'])(
    '%s, the counts of every API are its own',
    async (model) => {
      const { prompt_eval_count: input, eval_count: output } = await native('chat', { messages });
      const calls = [SINGLE[0], SINGLE[2], MESSAGES];
      for (const [path, body] of inEachWay(calls, [{}, { stream: true }, INCLUDE])) {
        const { usage } = await gateway.recordOf(await gateway.post(path, { model, ...body }));
        const isSilent = model === 'direct' && path === 'chat/completions' && body.stream && !body.stream_options;
        expectHonest(usage, { input, output }, isSilent ? [] : ['input', 'output'], JSON.stringify(body));
        expect([usage.reasoning_tokens.value, usage.cached_tokens.value]).toEqual([null, null]);
      }
      const { usage } = await gateway.recordOf(await gateway.post('embeddings', { model, input: prompts(3) }));
      expectHonest(usage, { input: (await native('embed', { input: prompts(3) })).prompt_eval_count }, ['input']);
    },
    60_000,
  );

  test.each([
    ['direct', 'chat/completions'],
    ['direct', 'messages'],
    ['office', 'chat/completions'],
  ])(
    '%s, a caller who leaves %s has no count that is reported and wrong',
    async (model, path) => {
      // Ollama 0.24 itself can hang on the call after one that was left, so each case has a new one.
      await ollama.stop('SIGKILL');
      ollama = await startOllama({ port: ollama.port });
      const first = await native('chat', { messages: FOREVER.messages, options: { num_predict: 1 } });
      const onData = (text, hangUp) => text.includes('tock') && hangUp();
      const reply = await gateway.post(path, { model, ...FOREVER, max_tokens: 4000, stream: true }, { onData });
      const { usage, outcome } = await gateway.recordOf(reply);
      expectHonest(usage, { input: first.prompt_eval_count }, [], path);
      expect([outcome, usage.output_tokens.source]).toEqual(['cancelled', 'estimated']);
    },
    START_TIMEOUT_MS,
  );
});
