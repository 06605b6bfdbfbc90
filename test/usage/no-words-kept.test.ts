// Random words go through every text of every API, on both paths. None may be found in anything that is kept or shown.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ADMIN_TOKEN, startGateway } from '../support/gateway.ts';
import { until } from '../support/http.ts';
import { harnessOf, withHarness } from '../support/ledger.ts';
import { calls, done, replyLines, said } from '../support/normalized.ts';
import { asciiJson, privateWord, QUOTINGS } from '../support/private-words.ts';
import { chunk, completion, DONE, data, replyJson, replyStream, startProvider } from '../support/provider.ts';
import { connectRunner } from '../support/runner.ts';

const unused = await fc.sample(privateWord, { seed: 31, numRuns: 4000 });
const used = [];
function phrase() {
  const words = unused.splice(0, 2);
  used.push(...words);
  return words.join(' ');
}
const toolArguments = () => JSON.stringify({ note: phrase(), [phrase()]: 1 });
const tagged = () => `${phrase()}</think><tool_call>${toolArguments()}`;

const REQUESTS = {
  'chat/completions': (text) => ({
    messages: [
      { role: 'system', content: phrase() },
      {
        role: 'assistant',
        tool_calls: [{ id: '1', type: 'function', function: { name: 'f', arguments: toolArguments() } }],
      },
      { role: 'tool', tool_call_id: '1', content: phrase() },
      { role: 'user', content: text },
    ],
  }),
  responses: (text) => ({ instructions: phrase(), input: text }),
  messages: (text) => ({
    max_tokens: 9,
    system: phrase(),
    messages: [{ role: 'user', content: [{ type: 'text', text }] }],
  }),
  completions: (text) => ({ prompt: text }),
  embeddings: (text) => ({ input: [phrase(), text] }),
};

const chatMessage = () => ({
  content: tagged(),
  reasoning_content: phrase(),
  tool_calls: [{ index: 0, function: { name: 'f', arguments: toolArguments().slice(0, -2) } }],
});
const responseItems = () => [
  { type: 'reasoning', content: [{ text: phrase() }] },
  { type: 'message', content: [{ text: tagged() }] },
  { type: 'function_call', call_id: '1', name: 'f', arguments: toolArguments() },
];
const messageBlocks = () => [
  { type: 'thinking', thinking: phrase() },
  { type: 'text', text: tagged() },
  { type: 'tool_use', name: 'f', input: JSON.parse(toolArguments()) },
];

/** For each API, a whole reply and the events of a streamed one. */
const REPLIES = {
  'chat/completions': [
    () => completion('', { choices: [{ message: chatMessage() }] }),
    () => [chunk(chatMessage(), 'stop')],
  ],
  responses: [
    () => ({ status: 'completed', output: responseItems() }),
    () => [
      data({ type: 'response.output_text.delta', delta: tagged() }),
      data({ type: 'response.completed', response: { status: 'completed', output: responseItems() } }),
    ],
  ],
  messages: [
    () => ({ content: messageBlocks(), stop_reason: 'tool_use' }),
    () => messageBlocks().map((content_block, index) => data({ type: 'content_block_start', index, content_block })),
  ],
  completions: [() => ({ choices: [{ text: tagged() }] }), () => [data({ choices: [{ text: tagged() }] })]],
  embeddings: [() => ({ data: [{ embedding: [1], input: phrase() }] }), () => []],
};

let quotings = 0;
const complaint = (text) => `Cannot handle ${QUOTINGS[quotings++ % QUOTINGS.length](text)}`;

function passthroughReplies(path, stream) {
  const [whole, events] = REPLIES[path];
  return [
    () => (stream ? replyStream(...events(), DONE) : replyJson(whole())),
    () => (stream ? replyStream(`data: {"a":${phrase()}\n\n${phrase()}\n\n`) : replyJson(`{"a":"${phrase()}`)),
    (text) => (stream ? replyStream(data({ error: complaint(text) })) : replyJson(complaint(text), 422)),
    (text) => replyJson({ error: { message: `${complaint(text)}. Failed to parse input at pos 1: ${phrase()}` } }, 400),
  ];
}

const RUNNER_REPLIES = [
  () =>
    replyLines(
      said({ thinking: phrase() }),
      said({ content: tagged() }),
      calls('f', JSON.parse(toolArguments())),
      done(),
    ),
  () => replyLines(`{"message":${phrase()}\n`),
  (text) => replyJson({ error: complaint(text) }, 400),
  () => {
    const content = phrase();
    return replyLines(said({ content }), `${JSON.stringify({ error: `${complaint(content)} raw='${phrase()}'` })}\n`);
  },
];

/** Logs what the queues deliver, which is in no file. */
const QUEUE_WATCHER = `
  import gateway from './harness.js';
  export * from './harness.js';
  export default {
    ...gateway,
    queue(batch, env, ctx) {
      for (const { body } of batch.messages) console.log('queued ' + JSON.stringify(body));
      return gateway.queue(batch, env, ctx);
    },
  };`;

function withQueueWatcher(workers) {
  withHarness(workers);
  const [{ modules, modulesRoot }] = workers;
  modules.unshift({ type: 'ESModule', path: join(modulesRoot, 'watcher.js'), contents: QUEUE_WATCHER });
}

let provider, ollama, gateway, runner, harness;
beforeAll(async () => {
  [provider, ollama] = await Promise.all([startProvider(), startProvider()]);
  const catalog = {
    providers: { p: { type: 'openai', url: provider.url }, office: { type: 'runner' } },
    models: { far: { targets: [{ provider: 'p', model: 'served' }] }, near: { targets: [{ provider: 'office' }] } },
  };
  gateway = await startGateway({ catalog, customize: withQueueWatcher });
  harness = harnessOf(gateway.url);
  const backends = { near: { adapter: 'ollama', url: ollama.origin } };
  runner = await connectRunner(gateway, { providers: ['office'], config: { backends } });
});
afterAll(async () => {
  await runner?.stop();
  await Promise.all([gateway?.stop(), provider.stop(), ollama.stop()]);
});

/** The gateway's and the runner's own test calls succeed, so that a run of failures takes no server out. */
function script(server, reply, healthy) {
  server.reply = (response, request) => (server.seen.includes(request) ? reply : healthy)(response);
}

async function sendEverything(paths) {
  const replies = [];
  for (const path of paths) {
    for (const stream of path === 'embeddings' ? [false] : [false, true]) {
      for (const [model, server, healthy, scripts] of [
        ['far', provider, replyStream(chunk({ content: 'ok' }, 'stop'), DONE), passthroughReplies(path, stream)],
        ['near', ollama, replyLines(done()), RUNNER_REPLIES],
      ]) {
        for (const replyTo of scripts) {
          const [text, seenBefore] = [phrase(), server.seen.length];
          script(server, replyTo(text), healthy);
          // Every third body is large enough to be let go before its reply.
          const prompt = replies.length % 3 ? text : text.padEnd(5000);
          replies.push(await gateway.post(path, { model, stream, ...REQUESTS[path](prompt) }));
          expect(server.seen.length, `${model} ${path}: ${replies.at(-1).text}`).toBeGreaterThan(seenBefore);
        }
      }
    }
  }
  return replies;
}

function stateFiles() {
  return readdirSync(gateway.stateDir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => [name, readFileSync(join(parentPath, name))]);
}

async function adminReplies() {
  const paths = [
    'requests?limit=1000',
    'changes?limit=1000',
    'export',
    'export?format=csv',
    'usage',
    'runners',
    'status',
  ];
  return Promise.all(
    [...paths.map((path) => `admin/v1/${path}`), 'metrics'].map(async (path) => {
      const response = await fetch(`${gateway.url}/${path}`, { headers: { authorization: `Bearer ${ADMIN_TOKEN}` } });
      expect([path, response.status]).toEqual([path, 200]);
      return [path, Buffer.from(await response.text())];
    }),
  );
}

function spellingsOf(word) {
  const texts = new Set([word, word.toUpperCase(), asciiJson(word).slice(1, -1), encodeURIComponent(word)]);
  return [...texts].flatMap((text) => [Buffer.from(text), Buffer.from(text, 'utf16le')]);
}

test('under default settings no word of a prompt, a reply or an error is kept, queued, logged or shown', async () => {
  const replies = await sendEverything(Object.keys(REQUESTS));
  await harness.fail('throws');
  replies.push(...(await sendEverything(['chat/completions'])));
  const lastId = replies.at(-1).headers['x-iop-request-id'];
  await until('the last record to be queued', () =>
    gateway.logs.some((line) => line.startsWith('queued ') && line.includes(lastId) && line.includes('«')),
  );
  await harness.fail(null);

  const records = [];
  for (const reply of replies) records.push(await gateway.recordOf(reply));
  for (const path of ['passthrough', 'normalized']) {
    const kept = JSON.stringify(records.filter((record) => record.path === path));
    for (const sign of ['</think><tool_call>', '"valid_json":true', '"invalid_json"', 'Cannot handle «']) {
      expect(kept).toContain(sign);
    }
  }

  const files = stateFiles();
  expect(files.some(([, bytes]) => bytes.includes('Cannot handle'))).toBe(true);
  const places = [
    ...files,
    ...(await adminReplies()),
    ['Worker log and queue messages', Buffer.from(gateway.logs.join('\n'))],
    ['runner log', Buffer.from(runner.logs.join('\n'))],
  ];
  expect(unused.length).toBeGreaterThan(0);
  const found = used.flatMap((word) => {
    const spellings = spellingsOf(word);
    return places
      .filter(([, bytes]) => spellings.some((it) => bytes.includes(it)))
      .map(([name]) => `${word} in ${name}`);
  });
  expect(found.slice(0, 10)).toEqual([]);
}, 120_000);
