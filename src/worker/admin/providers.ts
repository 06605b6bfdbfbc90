import { version } from '../../../package.json';
import type { DrainState } from '../../protocol/admin/providers.ts';
import { gate } from '../capacity/stub.ts';
import { loadCatalog } from '../catalog/cache.ts';
import type { Scope } from '../env.ts';
import { GatewayError } from '../errors.ts';
import { knownDrains, updateNotices } from '../ledger/notices.ts';
import { ledger } from '../ledger/stub.ts';
import { writer } from '../ledger/writer.ts';
import { poolOf } from '../runners/stubs.ts';
import { examineProviders } from './doctor.ts';
import { type AdminApp, serve } from './serve.ts';
import { providerStatuses } from './status.ts';

async function drain(scope: Scope, name: string, drained: boolean): Promise<DrainState> {
  const { env } = scope;
  const { providers } = (await loadCatalog(env)).catalog;
  if (!Object.hasOwn(providers, name)) {
    const known = Object.keys(providers).join(', ') || 'none';
    throw new GatewayError('not_found', `There is no provider ${JSON.stringify(name)}. The catalog has: ${known}.`);
  }
  updateNotices(await ledger(env).setDrained(name, drained));
  // The gate moves those in line, and ends its test calls. The batch has this isolate's unwritten records, and says
  // that it knows of the drain.
  await Promise.all([gate(env).setDrains(knownDrains()), writer.join(scope).reply]);
  const { loads, allAware } = await ledger(env).providerLoads();
  const running = loads.get(name)?.running ?? 0;
  // After the count, since the end of a run may start a test run.
  if (drained && providers[name]?.type === 'runner') await poolOf(env, name).cancelTests();
  const quiet = drained && running === 0 && allAware && !(await gate(env).isChecking(name));
  return { name, drained, running, quiet };
}

export function serveProviders(app: AdminApp): void {
  serve(app, 'getSession', ({ role }) => ({ role, version }));
  serve(app, 'getStatus', async ({ env }) => {
    const routes = await loadCatalog(env);
    return { catalog_version: routes.version, providers: await providerStatuses(env, routes) };
  });
  serve(app, 'runDoctor', async ({ env }) => ({ checks: await examineProviders(env, await loadCatalog(env)) }));
  serve(app, 'drainProvider', (call) => drain(call, call.params.name, true));
  serve(app, 'resumeProvider', (call) => drain(call, call.params.name, false));
}
