import type { KeySettings } from '../../protocol/admin/keys.ts';
import { loadCatalog } from '../catalog/cache.ts';
import type { Routes } from '../catalog/routes.ts';
import { newToken, sha256Hex } from '../credentials.ts';
import { markCallersStale } from '../ledger/known-callers.ts';
import type { Secret } from '../ledger/queries.ts';
import { ledger } from '../ledger/stub.ts';
import { accepted, type Refusal } from '../ledger/wire.ts';
import { type AdminApp, serve } from './serve.ts';

const HINT_CHARS = 4;

async function newSecret(): Promise<{ key: string; secret: Secret }> {
  const key = newToken('iop');
  return { key, secret: { sha256: await sha256Hex(key), hint: key.slice(-HINT_CHARS) } };
}

/** A key's list is checked against catalog names, so an alias in it would allow nothing. */
function withCatalogNames(settings: Partial<KeySettings>, routes: Routes): Partial<KeySettings> {
  if (!settings.models) return settings;
  return { ...settings, models: [...new Set(settings.models.map((name) => routes.named.get(name)?.name ?? name))] };
}

function changed<T>(result: T): Exclude<T, Refusal> {
  markCallersStale();
  return accepted(result);
}

export function serveKeys(app: AdminApp): void {
  serve(app, 'listKeys', async ({ env }) => ({ keys: await ledger(env).listKeys() }));

  serve(app, 'createKey', async ({ env, body: { name, ...given } }) => {
    const settings = withCatalogNames(given, await loadCatalog(env));
    const { key, secret } = await newSecret();
    accepted(await ledger(env).addKeys([{ name, settings, ...secret }]));
    return { name, key };
  });

  serve(app, 'importKeys', async ({ env, body }) => {
    const routes = await loadCatalog(env);
    const keys = body.keys.map(({ name, sha256, ...given }) => ({
      name,
      sha256,
      settings: withCatalogNames(given, routes),
      hint: null,
    }));
    const imported = accepted(await ledger(env).addKeys(keys));
    return { imported, unchanged: keys.length - imported };
  });

  serve(app, 'updateKey', async ({ env, params, body }) => {
    const settings = withCatalogNames(body, await loadCatalog(env));
    return changed(await ledger(env).updateKey(params.name, settings));
  });

  serve(app, 'rotateKey', async ({ env, params: { name }, body }) => {
    const { key, secret } = await newSecret();
    changed(await ledger(env).rotateKey(name, secret, body.grace_s * 1000));
    return { name, key };
  });

  serve(app, 'creditKey', async ({ env, params, body: { tokens = 0, usd = 0 } }) =>
    accepted(await ledger(env).creditKey(params.name, { tokens, usd })),
  );

  serve(app, 'revokeKey', async ({ env, params }) => changed(await ledger(env).revokeKey(params.name)));
}
