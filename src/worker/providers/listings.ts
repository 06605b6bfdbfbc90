// What providers have lately said of their models, as this isolate remembers it.
import type { OpenAiProvider } from '../../protocol/catalog.ts';
import type { Target } from '../catalog/route.ts';
import type { Env, Scope } from '../env.ts';
import { type ListedModel, probe } from './probe.ts';

/** Claude Code gives a model list 3 s in all. */
const LISTING_TIMEOUT_MS = 2000;
const LISTING_REUSE_MS = 30_000;
/** For reservations, which need no fresh figure. */
const CONTEXT_REUSE_MS = 10 * 60_000;

/** Keyed by the provider's settings, so that a new catalog starts afresh. */
const recent = new WeakMap<OpenAiProvider, { models: ListedModel[]; atMs: number }>();
const askedMs = new WeakMap<OpenAiProvider, number>();

/** Any caller may list models, so providers are asked only now and then. */
export async function recentListing(env: Env, name: string, provider: OpenAiProvider): Promise<ListedModel[]> {
  const known = recent.get(provider);
  if (known && Date.now() - known.atMs < LISTING_REUSE_MS) return known.models;
  const { models } = await probe(env, name, provider, LISTING_TIMEOUT_MS);
  recent.set(provider, { models, atMs: Date.now() });
  return models;
}

export function contextLengthIn(models: ListedModel[], servedModel: string): number | undefined {
  // A llama-server has one model, and answers to any name.
  return (models.find(({ id }) => id === servedModel) ?? (models.length === 1 ? models[0] : undefined))?.contextLength;
}

/** Makes nobody wait: where the figure is missing or old, it is fetched for the requests to come. */
export function listedContextLength({ env, ctx }: Scope, target: Target): number | undefined {
  const { providerName, provider, servedModel } = target;
  if (provider.type !== 'openai') return undefined;
  const models = recent.get(provider)?.models ?? [];
  if (Date.now() - (askedMs.get(provider) ?? 0) >= (models.length ? CONTEXT_REUSE_MS : LISTING_REUSE_MS)) {
    askedMs.set(provider, Date.now());
    ctx.waitUntil(recentListing(env, providerName, provider));
  }
  return contextLengthIn(models, servedModel);
}
