import { version } from '../../../package.json';
import { loadCatalog } from '../catalog/cache.ts';
import type { Scope } from '../env.ts';
import { GatewayError } from '../errors.ts';
import { type ProviderLoad, setDrained } from '../ledger/providers.ts';
import { examineProviders } from '../providers/doctor.ts';
import { providerStatuses } from '../providers/status.ts';
import { type AdminApp, serve } from './serve.ts';

async function drain(scope: Scope, name: string, drained: boolean): Promise<ProviderLoad & { name: string }> {
  const { providers } = (await loadCatalog(scope.env)).catalog;
  if (!Object.hasOwn(providers, name)) {
    const known = Object.keys(providers).join(', ') || 'none';
    throw new GatewayError('not_found', `There is no provider ${JSON.stringify(name)}. The catalog has: ${known}.`);
  }
  return { name, ...(await setDrained(scope, name, drained)) };
}

export function serveProviders(app: AdminApp): void {
  serve(app, 'getSession', ({ role }) => ({ role, version }));
  serve(app, 'getStatus', async ({ env }) => ({
    catalog_version: (await loadCatalog(env)).version,
    providers: await providerStatuses(env),
  }));
  serve(app, 'runDoctor', async ({ env }) => ({ checks: await examineProviders(env, await loadCatalog(env)) }));
  serve(app, 'drainProvider', (call) => drain(call, call.params.name, true));
  serve(app, 'resumeProvider', (call) => drain(call, call.params.name, false));
}
