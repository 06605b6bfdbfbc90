import type { Route } from '../catalog/route.ts';
import { mayUse, modelNotFound, type Routes } from '../catalog/routes.ts';
import type { Scope } from '../env.ts';
import type { Caller } from '../ledger/types.ts';
import { contextLengthIn, recentListing } from '../providers/listings.ts';
import type { ListedModel } from '../providers/probe.ts';

/** The least among the targets, since a request may go to any of them. */
async function contextLength(
  { env }: Scope,
  route: Route,
  listings: Map<string, Promise<ListedModel[]>>,
): Promise<number | null> {
  if (route.model.context_length) return route.model.context_length;
  const lengths = await Promise.all(
    route.targets.map(async ({ providerName, provider, servedModel }) => {
      if (provider.type !== 'openai') return undefined;
      const listing = listings.get(providerName) ?? recentListing(env, providerName, provider);
      listings.set(providerName, listing);
      return contextLengthIn(await listing, servedModel);
    }),
  );
  const known = lengths.filter((length) => length !== undefined);
  return known.length ? Math.min(...known) : null;
}

function decoded(name: string): string {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

/** GET /v1/models, or one model when `name` is not empty. */
export async function listModels(
  scope: Scope,
  headers: Headers,
  caller: Caller,
  routes: Routes,
  name: string,
): Promise<Response> {
  const published = new Date(routes.publishedAt ?? 0);
  const forAnthropic = headers.has('anthropic-version');
  const listings = new Map<string, Promise<ListedModel[]>>();
  const describe = async (id: string, route: Route): Promise<object> => {
    const length = await contextLength(scope, route, listings);
    return {
      id,
      object: 'model',
      created: Math.floor(published.getTime() / 1000),
      owned_by: 'iop',
      // Clients look for it under either name.
      context_length: length,
      max_model_len: length,
      ...(forAnthropic && { type: 'model', display_name: id, created_at: published, max_input_tokens: length }),
    };
  };

  if (name) {
    const id = decoded(name);
    const route = routes.resolve(id);
    if (!route || !mayUse(caller, route.name)) throw modelNotFound(id);
    return Response.json(await describe(id, route));
  }
  const usable = [...routes.named].filter(([, route]) => mayUse(caller, route.name));
  const data = await Promise.all(usable.map(([id, route]) => describe(id, route)));
  const paging = { has_more: false, first_id: usable[0]?.[0] ?? null, last_id: usable.at(-1)?.[0] ?? null };
  return Response.json({ object: 'list', data, ...(forAnthropic && paging) });
}
