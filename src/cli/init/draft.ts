import type { Draft, DraftTable } from '../catalog/write.ts';
import { freeName, providerNameFor } from '../names.ts';
import type { Server } from './probe.ts';

const USAGE_DEFAULTS = { chat: { stream_options: { include_usage: true } } };
const USAGE_OFFER = [
  'For exact rather than estimated token counts in streams, at the price of one more chunk:',
  'defaults.chat = { stream_options = { include_usage = true } }',
];

export interface Choices {
  includeUsage: boolean;
  keySecret: string | undefined;
}

/** llama.cpp ends every stream with its counts; the others must be asked. */
export const needsUsageOption = ({ engine }: Server): boolean => engine !== 'llamacpp';

/** A server that was given no alias names its model by the file's path. */
const catalogName = (id: string): string => (id.endsWith('.gguf') ? id.replace(/^.*[/\\]|\.gguf$/g, '') : id) || id;

/** A provider for each server. A model that several of them have becomes a pool. */
export function draftFor(servers: Server[], { includeUsage, keySecret }: Choices): Draft {
  const providers = new Map<string, DraftTable>();
  const offers = servers.flatMap((server) => {
    const { url, engine } = server;
    const provider = freeName(providerNameFor(url, engine ?? 'local'), providers);
    providers.set(provider, { fields: { type: 'openai', url, engine, api_key_secret: keySecret } });
    return server.models.map((id) => ({ server, provider, id }));
  });
  const pools = Map.groupBy(offers, ({ id }) => catalogName(id));
  const models = new Map<string, DraftTable>();
  for (const [name, pool] of pools) {
    const short = name.replace(/:latest$/, '');
    const needsOption = pool.some(({ server }) => needsUsageOption(server));
    models.set(name, {
      fields: {
        targets: pool.map(({ provider, id }) => ({ provider, model: id === name ? undefined : id })),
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
  return { comments, providers, models };
}
