import { onTestFinished } from 'vitest';
import { startScriptedOllama } from '../runners/support.ts';
import { ADMIN_TOKEN, startGateway } from '../support/gateway.ts';
import { send, until } from '../support/http.ts';
import { completion, replyJson, startProvider } from '../support/provider.ts';
import { connectRunner } from '../support/runner.ts';

export const PATHS = ['server', 'runner'];

/** A scripted server or Ollama behind one set of controls. `settings` are its provider's, with `slots` for its limit. */
async function startMember(name, { type = 'server', slots, ...settings }) {
  const held = [];
  if (type === 'runner') {
    const ollama = await startScriptedOllama();
    return {
      held,
      ollama,
      provider: { type: 'runner', ...settings },
      runnerConfig: ollama.config(slots ?? 64),
      prompts: ollama.prompts,
      serve: () => Object.assign(ollama, { frozen: false, answer: (call) => call.finish(name) }),
      hold: () => Object.assign(ollama, { answer: (call) => held.push(() => call.finish(name)) }),
      refuse: (status, matching = '') => {
        const refusal = replyJson({ error: 'no' }, status);
        ollama.answer = (call) => (call.prompt.includes(matching) ? refusal(call.response) : call.finish(name));
      },
      freeze: () => Object.assign(ollama, { frozen: true }),
    };
  }
  const server = await startProvider();
  onTestFinished(server.stop);
  const answer = replyJson(completion(name));
  const address = type === 'tunnel' ? { via: 'runner' } : { url: server.url };
  return {
    held,
    server,
    provider: { type: 'openai', ...address, max_concurrency: slots, ...settings },
    runnerConfig: type === 'tunnel' && { tunnels: { [name]: { url: server.url } } },
    prompts: () => server.seen.map(({ text }) => JSON.parse(text).messages?.at(-1).content),
    serve: () => Object.assign(server, { frozen: false, reply: answer }),
    hold: () => Object.assign(server, { reply: (response) => held.push(() => answer(response)) }),
    refuse: (status, matching = '') => {
      server.reply = (response, { text }) =>
        (text.includes(matching) ? replyJson({ error: 'no' }, status) : answer)(response);
    },
    freeze: () => Object.assign(server, { frozen: true }),
  };
}

/**
 * A gateway of the test's own, with a member for each entry. Each answers with its own name. Unless `models` says
 * otherwise, the model `m` has them all as targets, with the `priority` that an entry gives.
 */
export async function startPool(entries, { models, ...options } = {}) {
  const members = {};
  for (const [name, { priority: _, ...settings }] of Object.entries(entries)) {
    members[name] = await startMember(name, settings);
    members[name].serve();
  }
  const targets = Object.entries(entries).map(([provider, { priority }]) => ({ provider, model: 'b', priority }));
  const providers = Object.fromEntries(Object.entries(members).map(([name, { provider }]) => [name, provider]));
  for (const { server } of Object.values(members)) if (server) server.models = [{ id: 'b' }];
  const catalog = { providers, models: models ?? { m: { targets } } };
  const gateway = await startGateway({ catalog, ...options });
  onTestFinished(() => gateway.stop());
  for (const [name, member] of Object.entries(members).filter(([, { runnerConfig }]) => runnerConfig)) {
    member.runner = await connectRunner(gateway, { providers: [name], config: member.runnerConfig });
    onTestFinished(() => member.runner.stop());
  }

  let asked = 0;
  const ask = (
    content = `question ${asked++}`,
    { model = 'm', key = gateway.key, url = gateway.url, fields, ...rest } = {},
  ) =>
    send(`${url}/v1/chat/completions`, {
      body: { model, messages: [{ role: 'user', content }], ...fields },
      headers: { authorization: `Bearer ${key}` },
      ...rest,
    });
  const status = async (name) => (await gateway.admin.call('getStatus')).providers.find((it) => it.name === name);
  const open = async () =>
    (await gateway.admin.call('listRequests', { query: { outcome: 'running', limit: 1000 } })).records;
  return {
    ...members,
    gateway,
    catalog,
    ask,
    status,
    /** One after another, each a conversation of its own. */
    async askInTurn(count, askOptions) {
      const replies = [];
      while (replies.length < count) replies.push(await ask(undefined, askOptions));
      return replies;
    },
    untilOpen: (count) => until(`${count} open requests`, async () => (await open()).length === count),
    untilWaiting: (count) =>
      until(`${count} requests in line`, async () => {
        const { providers: all } = await gateway.admin.call('getStatus');
        return all.reduce((sum, { waiting }) => sum + waiting, 0) === count;
      }),
    failedChecks: async () => (await gateway.admin.call('runDoctor')).checks.filter(({ result }) => result === 'fail'),
    metrics: async () =>
      (await fetch(`${gateway.url}/metrics`, { headers: { authorization: `Bearer ${ADMIN_TOKEN}` } })).text(),
  };
}

export const untilHeld = (member, count) => until(`${count} held calls`, () => member.held.length >= count);

/** Who answered, or else the status. */
export const servedBy = (reply) => (reply.status === 200 ? reply.json().choices[0].message.content : reply.status);

export const times = (length, make) => Array.from({ length }, (_, index) => make(index));
