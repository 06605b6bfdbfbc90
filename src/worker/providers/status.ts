import type { ProviderStatus } from '../../protocol/admin/providers.ts';
import type { Provider } from '../../protocol/catalog.ts';
import { loadCatalog } from '../catalog/cache.ts';
import type { Env } from '../env.ts';
import { providerLoads } from '../ledger/providers.ts';
import { connectedRunners } from '../runners/presence.ts';
import { inTurns } from './in-turns.ts';
import { probe } from './probe.ts';

const PROBE_TIMEOUT_MS = 4000;

function reachedBy(provider: Provider): ProviderStatus['reached_by'] {
  if (provider.type === 'runner' || provider.via) return 'runner';
  return provider.vpc ? 'vpc' : provider.access ? 'access' : 'url';
}

async function health(
  env: Env,
  name: string,
  provider: Provider,
): Promise<Pick<ProviderStatus, 'detail' | 'latency_ms'>> {
  if (provider.type === 'runner') {
    const working = (await connectedRunners(env, name)).some(({ draining }) => !draining);
    return { detail: working ? null : 'No runner is connected.', latency_ms: null };
  }
  const { status, error, latencyMs } = await probe(env, name, provider, PROBE_TIMEOUT_MS);
  if (status === null) return { detail: error?.message ?? null, latency_ms: null };
  // A server that has no model list is up all the same.
  const isUp = status < 300 || status === 404 || status === 405;
  return { detail: isUp ? null : `It answers ${status} when asked for its models.`, latency_ms: latencyMs };
}

/** Asks each provider now, so that the answer does not depend on which isolate gives it. */
export async function providerStatuses(env: Env): Promise<ProviderStatus[]> {
  const [routes, loads] = await Promise.all([loadCatalog(env), providerLoads(env)]);
  return inTurns(Object.entries(routes.catalog.providers), async ([name, provider]) => {
    const { detail, latency_ms } = await health(env, name, provider);
    return {
      name,
      type: provider.type,
      reached_by: reachedBy(provider),
      up: detail === null,
      detail,
      latency_ms,
      drained: loads.get(name)?.drained ?? false,
      running: loads.get(name)?.running ?? 0,
      max_concurrency: (provider.type === 'openai' && provider.max_concurrency) || null,
      models: [...new Set(routes.servedBy(name).map((served) => served.name))],
    };
  });
}
