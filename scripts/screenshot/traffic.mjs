// Made-up callers and scripted providers. The gateway between them is the real one.
import { sleep } from '../../test/support/http.ts';
import { beginStream, chunk, DONE, replyJson } from '../../test/support/provider.ts';

let seed = 7;
function random() {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}
const between = (low, high) => Math.round(low + random() * (high - low));
const pick = (items) => items[Math.floor(random() * items.length)];

export const KEYS = {
  'coding-agents': { team: 'platform', concurrency: 32, budget_usd: 2, period: 'day' },
  'open-webui': { team: 'everyone', rpm: 600, tpm: 2_000_000 },
  'support-bot': { team: 'support', models: ['qwen3-32b'], budget_tokens: 5_000_000, period: 'month' },
  evals: { team: 'research', expires_at: new Date(Date.now() + 20 * 86_400_000).toISOString() },
};

const CALLERS = [
  {
    key: 'coding-agents',
    model: 'qwen3-coder',
    context: 30_000,
    prompts: [
      'Find why the retry test is flaky and fix it',
      'Add pagination to the invoices endpoint',
      'Review this diff for races',
    ],
  },
  {
    key: 'open-webui',
    model: 'qwen3-32b',
    context: 6000,
    prompts: ['Explain prefix caching in two paragraphs', 'Rewrite this announcement so that it is shorter'],
  },
  {
    key: 'support-bot',
    model: 'qwen3-32b',
    context: 9000,
    prompts: ['Summarise this ticket and suggest a reply', 'Which plan includes single sign-on?'],
  },
  {
    key: 'evals',
    model: 'gemma-3-27b',
    context: 14_000,
    prompts: ['Grade the answer below against the rubric', 'Is this claim supported by the passage?'],
  },
];

const REASONING = 'They want the short version: what is reused, and why that matters to a gateway.';
const ANSWER = `A model reads a prompt once, and keeps what it worked out for each token. When the next prompt begins the same way, the server reuses that work and reads only what is new.

That is why a conversation should stay on one server: the first byte comes sooner, and the GPU is free for others.`;

/** A provider's handler. `engine.load` slows it, `engine.failing` is the share that it refuses. */
export const scriptedEngine = (engine) => async (response, request) => {
  const { messages, tools } = JSON.parse(request.text);
  if (random() < engine.failing) {
    return replyJson(
      { error: { message: 'The engine is restarting after running out of memory.' } },
      pick([500, 503]),
    )(response);
  }
  await sleep(between(70, 110) + engine.load * between(20, 90) + (random() < 0.1 ? between(60, 140) : 0));
  beginStream(response).write(chunk({ reasoning_content: REASONING }));
  if (tools) {
    const written = {
      name: 'read_file',
      arguments: '{"path": "test/retry.test.ts"}'.slice(0, random() < 0.1 ? 22 : 99),
    };
    response.write(chunk({ tool_calls: [{ index: 0, id: 'call_1', type: 'function', function: written }] }));
  } else {
    response.write(chunk({ content: ANSWER.repeat(engine.reportsUsage ? 1 : between(2, 9)) }));
  }
  await sleep(between(20, 120));
  const prompt_tokens = Math.round(JSON.stringify(messages).length / 4);
  const cached_tokens = Math.round(prompt_tokens * 0.8 * random());
  const usage = { prompt_tokens, completion_tokens: between(80, 900), prompt_tokens_details: { cached_tokens } };
  response.end(chunk({}, tools ? 'tool_calls' : 'stop', engine.reportsUsage ? { usage } : {}) + DONE);
};

/** Sends about `size` calls at once, and waits for their records. */
export function sendRound(gateway, keys, size) {
  const calls = Array.from({ length: between(size * 0.85, size * 1.15) }, async () => {
    const { key, model, context, prompts } = pick(CALLERS);
    const messages = [
      { role: 'system', content: 'The notes that follow may help. '.repeat(between(context / 4, context) / 32) },
      { role: 'user', content: pick(prompts) },
    ];
    const extras = {
      'coding-agents': {
        tools: [{ type: 'function', function: { name: 'read_file' } }],
        metadata: { workspace: pick(['billing', 'web']), task_id: `task-${between(100, 140)}` },
      },
      'open-webui': { user: pick(['user-17', 'user-42', 'user-58']) },
    };
    const options = { key: keys[key], headers: { 'user-agent': 'OpenAI/Python 2.8.0' } };
    await gateway.recordOf(await gateway.chat(model, { messages, stream: true, ...extras[key] }, options));
  });
  return Promise.all(calls);
}
