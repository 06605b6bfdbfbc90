import { OllamaBackends, SILENT_CUT } from '../catalog/ollama.ts';
import type { DraftTable } from '../catalog/toml.ts';
import type { Draft } from '../catalog/write.ts';
import { freeName, providerNameFor } from '../names.ts';
import type { Server } from './probe.ts';

const USAGE_DEFAULTS = { chat: { stream_options: { include_usage: true } } };
const USAGE_OFFER = [
  'For exact rather than estimated token counts in streams, at the price of one more chunk:',
  'defaults.chat = { stream_options = { include_usage = true } }',
];

export interface Choices {
  keySecret: string | undefined;
  /** Reach Ollama by its /v1, like any other server. */
  passthrough: boolean;
  /** Ollama's `num_ctx`. */
  contextTokens: number | undefined;
}

/** A runner calls Ollama's own API, which can refuse a long prompt where /v1 would cut it. It sends no key. */
export const goesByRunner = ({ engine, needsKey }: Server, { passthrough }: Choices): boolean =>
  engine === 'ollama' && !passthrough && !needsKey;

/** llama.cpp and runners end every stream with its counts; the others must be asked. */
export const needsUsageOption = (server: Server, choices: Choices): boolean =>
  server.engine !== 'llamacpp' && !goesByRunner(server, choices);

/** A server that was given no alias names its model by the file's path. */
const catalogName = (id: string): string => (id.endsWith('.gguf') ? id.replace(/^.*[/\\]|\.gguf$/g, '') : id) || id;

/** A provider for each server. A model that several of them have becomes a pool. */
export function draftFor(servers: Server[], choices: Choices, includeUsage: boolean): Draft {
  const { keySecret, contextTokens } = choices;
  const backends = new OllamaBackends();
  const providers = new Map<string, DraftTable>();
  const offers = servers.flatMap((server) => {
    const { url, engine } = server;
    const provider = freeName(providerNameFor(url, engine ?? 'local'), providers);
    if (goesByRunner(server, choices)) {
      providers.set(provider, { fields: { type: 'runner' } });
      const backend = {
        url: url.replace(/\/v1$/, ''),
        options: contextTokens ? { num_ctx: contextTokens } : undefined,
      };
      return server.models.map((id) => ({ server, provider, id, served: backends.nameOf({ ...backend, model: id }) }));
    }
    providers.set(provider, {
      fields: { type: 'openai', url, engine, api_key_secret: keySecret },
      comments: engine === 'ollama' ? [`${SILENT_CUT}.`] : [],
    });
    return server.models.map((id) => ({ server, provider, id, served: id }));
  });
  const pools = Map.groupBy(offers, ({ id }) => catalogName(id));
  const models = new Map<string, DraftTable>();
  for (const [name, pool] of pools) {
    const short = name.replace(/:latest$/, '');
    const needsOption = pool.some(({ server }) => needsUsageOption(server, choices));
    models.set(name, {
      fields: {
        targets: pool.map(({ provider, served }) => ({ provider, model: served === name ? undefined : served })),
        aliases: pools.has(short) ? undefined : [short],
        defaults: needsOption && includeUsage ? USAGE_DEFAULTS : undefined,
      },
      comments: needsOption && !includeUsage ? USAGE_OFFER : [],
    });
  }
  const comments = [
    'The catalog: providers are your servers, and models are the names that callers ask for.',
    '`iop dev` serves it and applies each save. `iop check` validates it.',
  ];
  return { comments, providers, models, backends: backends.tables };
}
