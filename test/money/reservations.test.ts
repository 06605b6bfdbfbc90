import * as fc from 'fast-check';
import { afterAll, beforeAll, beforeEach, expect, test } from 'vitest';
import { until } from '../support/http.ts';
import { codeOf, startRig } from '../support/ledger.ts';
import { completion, replyJson } from '../support/provider.ts';

let rig;
beforeAll(async () => {
  rig = await startRig();
  const targets = [{ provider: 'p', model: 'served' }];
  const { url } = rig.provider;
  await rig.apply({
    providers: {
      p: { type: 'openai', url },
      llama: { type: 'openai', url, engine: 'llamacpp' },
      ollama: { type: 'openai', url, engine: 'ollama' },
      lists: { type: 'openai', url },
    },
    models: {
      m: { targets, price: { input: 15, output: 75 } },
      llama: { targets: [{ provider: 'llama' }] },
      ollama: { targets: [{ provider: 'ollama' }] },
      listed: { targets: [{ provider: 'lists', model: 'served' }] },
      short: { targets, context_length: 32_768 },
      many: { targets, defaults: { completions: { n: 4, max_tokens: 100 } } },
    },
  });
});
afterAll(() => rig.stop());
beforeEach(() => void rig.provider.reset());

let keysMade = 0;
async function keyWith(settings) {
  const name = `key-${++keysMade}`;
  return { key: await rig.newKey(name, settings), info: () => rig.keyInfo(name) };
}

const complete = (key, fields, path = 'completions') => rig.post(path, { model: 'm', prompt: 'a', ...fields }, { key });

async function reservedFor(fields, path) {
  const { key, info } = await keyWith({ budget_tokens: 1e12 });
  const [release, seen] = [rig.hold(), rig.provider.seen.length];
  const reply = complete(key, fields, path);
  await rig.untilSeen(seen + 1);
  const { reserved_tokens } = await info();
  release();
  await reply;
  return reserved_tokens;
}

/** Sends them all while the provider holds its replies, then has each use all of its `max_tokens`. */
async function burst(key, requests) {
  const { promise: released, resolve: release } = Promise.withResolvers();
  rig.provider.reset().reply = async (response, { text }) => {
    const { prompt, max_tokens } = JSON.parse(text);
    const prompts = [prompt].flat().length;
    await released;
    replyJson(completion('', { usage: { prompt_tokens: prompts, completion_tokens: prompts * max_tokens } }))(response);
  };
  let answered = 0;
  const replies = requests.map((fields) => complete(key, fields).finally(() => answered++));
  await until('a verdict on each', () => answered + rig.provider.seen.length === requests.length);
  release();
  return Promise.all(replies);
}

test.each([
  [{ prompt: Array(100).fill('a'), max_tokens: 256 }, 25_600],
  [{ prompt: [[1, 2], [3]], n: 3, max_tokens: 1000 }, 6000],
  [{ n_cmpl: 4, max_tokens: 1000 }, 4000],
  [{ n: '4', best_of: 8, max_tokens: '1000' }, 8000],
  [{ max_tokens: 16, n_predict: 20_000 }, 20_000],
  [{ model: 'llama', n_predict: 500 }, 500],
  [{ model: 'llama', max_tokens: 16, n_predict: -1 }, 4096],
  [{ n_predict: 1, max_output_tokens: 1 }, 4096],
  [{ model: 'short' }, 32_768],
  [{ model: 'short', max_tokens: 1e9 }, 32_768],
  [{ model: 'many' }, 400],
])('case %#: the reservation covers all that the call can generate', async (fields, output) => {
  expect((await reservedFor(fields)) - output).toSatisfy((input) => input >= 1 && input <= 110);
});

test('a cap that Ollama ignores is no cap there', async () => {
  const reserved = (model) => reservedFor({ model, max_completion_tokens: 5 }, 'chat/completions');
  expect([await reserved('m'), await reserved('ollama')]).toEqual([6, 4097]);
});

test('with no cap, the context that the provider lists is reserved', async () => {
  rig.provider.models = [{ id: 'served', max_model_len: 50_000 }];
  await expect.poll(() => reservedFor({ model: 'listed' })).toBe(50_001);
});

test('twenty calls of a hundred prompts overshoot a budget by one call at most', async () => {
  const { key, info } = await keyWith({ budget_tokens: 10_000 });
  await burst(key, Array(20).fill({ prompt: Array(100).fill('a'), max_tokens: 256 }));
  expect((await info()).spent_tokens).toBe(25_700);
});

test('whatever is sent at once, spending stays under the budget plus the largest reservation', async () => {
  const caps = fc.array(fc.oneof(fc.integer({ min: 1, max: 300 }), fc.integer({ min: 1, max: 4000 })), {
    minLength: 4,
    maxLength: 16,
  });
  const property = fc.asyncProperty(
    fc.integer({ min: 200, max: 3000 }),
    fc.tuple(caps, caps),
    async (budget, waves) => {
      const { key, info } = await keyWith({ budget_tokens: budget });
      for (const wave of waves) {
        const wasSpent = (await info()).spent_tokens >= budget;
        const codes = (
          await burst(
            key,
            wave.map((max_tokens) => ({ max_tokens })),
          )
        ).map(codeOf);
        // Only real spending exhausts it, and until then somebody is served.
        expect([codes.includes('429 insufficient_quota'), codes.includes('200')]).toEqual([wasSpent, !wasSpent]);
      }
      expect((await info()).spent_tokens).toBeLessThan(budget + 1 + Math.max(...waves.flat()));
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 15 });
});

test.each([{ budget_usd: 2 }, { budget_tokens: 20_000 }, { tpm: 20_000 }])(
  'with %j, one large open call lets a small one in, and tells another large one to retry',
  async (limit) => {
    const { key } = await keyWith(limit);
    const release = rig.hold();
    const pending = [complete(key, { max_tokens: 32_000 })];
    await rig.untilSeen(1);
    pending.push(complete(key, { max_tokens: 16 }));
    const large = await complete(key, { max_tokens: 32_000 });
    await until('the small call', () => rig.provider.seen.length === 2, 3000).finally(release);
    expect(codeOf(large)).toBe('429 rate_limit_exceeded');
    expect([large.headers['x-should-retry'], Number(large.headers['retry-after']) > 0]).toEqual([undefined, true]);
    expect((await Promise.all(pending)).map(codeOf)).toEqual(['200', '200']);
    expect(codeOf(await complete(key, { max_tokens: 32_000 }))).toBe('200');
  },
);

test('calls with no cap count against tpm as ordinary replies, and not as a full context', async () => {
  const { key } = await keyWith({ tpm: 20_000 });
  const release = rig.hold();
  const pending = Array.from({ length: 4 }, () => complete(key, { model: 'short' }));
  await until('all four', () => rig.provider.seen.length === 4, 3000).finally(release);
  expect((await Promise.all(pending)).map(codeOf)).toEqual(Array(4).fill('200'));
});
