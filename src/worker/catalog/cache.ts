import type { PublishedCatalog } from '../../protocol/catalog.ts';
import type { Env, Scope } from '../env.ts';
import { GatewayError } from '../errors.ts';
import { Routes } from './routes.ts';
import { CATALOG_KV_KEY, catalogStore } from './store.ts';

const REFRESH_MS = 3000;
/** The least that KV allows. */
const KV_CACHE_S = 30;

let cached: Routes | undefined;
let checkedMs = 0;

/** Never goes back a version: KV may still serve the one before a catalog that this isolate has just published. */
export function rememberCatalog(published: PublishedCatalog): Routes {
  if (!cached || published.version > cached.version) cached = new Routes(published);
  return cached;
}

async function refresh(env: Env): Promise<Routes> {
  checkedMs = Date.now();
  try {
    const stored = await env.CATALOG.get<PublishedCatalog>(CATALOG_KV_KEY, { type: 'json', cacheTtl: KV_CACHE_S });
    // KV caches a miss too, which would hide the first catalog for a minute.
    return rememberCatalog(stored ?? JSON.parse(await catalogStore(env).current()));
  } catch (cause) {
    console.error(JSON.stringify({ event: 'catalog_unreadable', error: `${cause}` }));
    if (cached) return cached;
    throw new GatewayError('overloaded', 'The catalog cannot be read just now. Try again.', { cause });
  }
}

/** The isolate's catalog. Given `ctx`, one that has only just gone stale is used while the next is fetched. */
export function loadCatalog(env: Env, ctx?: Scope['ctx']): Routes | Promise<Routes> {
  const ageMs = Date.now() - checkedMs;
  if (cached && ageMs < REFRESH_MS) return cached;
  const fresh = refresh(env);
  if (!cached || !ctx || ageMs > 2 * REFRESH_MS) return fresh;
  ctx.waitUntil(fresh);
  return cached;
}
