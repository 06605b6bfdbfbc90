import type { Env } from '../env.ts';

export const CATALOG_KV_KEY = 'catalog';

export function catalogStore(env: Env): ReturnType<Env['CATALOG_STORE']['get']> {
  return env.CATALOG_STORE.getByName('catalog');
}
