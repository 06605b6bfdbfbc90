import type { Route } from '../catalog/route.ts';
import { mayUse, modelNotFound, type Routes } from '../catalog/routes.ts';
import type { Scope } from '../env.ts';
import type { Caller } from '../ledger/types.ts';
import { type Probe, recentProbe } from '../providers/probe.ts';

/** The least among the targets, since a request may go to any of them. */
async function contextLength(
  { env }: Scope,
  route: Route,
  probes: Map<string, Promise<Probe>>,
): Promise<number | null> {
  if (route.model.context_length) return route.model.context_length;
  const lengths = await Promise.all(
    route.targets.map(async ({ providerName, provider, servedModel }) => {
      if (provider.type !== 'openai') return undefined;
      const probe = probes.get(providerName) ?? recentProbe(env, providerName, provider);
      probes.set(providerName, probe);
      const { models } = await probe;
      // A llama-server has one model, and answers to any name.
      return (models.find(({ id }) => id === servedModel) ?? (models.length === 1 ? models[0] : null))?.contextLength;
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
  const probes = new Map<string, Promise<Probe>>();
  const describe = async (id: string, route: Route): Promise<object> => {
    const length = await contextLength(scope, route, probes);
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
