import { loadCatalog } from '../catalog/cache.ts';
import { ledger } from '../ledger/stub.ts';
import { requireRole } from './auth.ts';
import { prometheusText } from './prometheus.ts';
import type { AdminApp } from './serve.ts';
import { providerStatuses } from './status.ts';

export function serveMetrics(app: AdminApp): void {
  app.get('/metrics', async ({ env, req }) => {
    requireRole(env, req.raw.headers, 'read');
    const routes = await loadCatalog(env);
    const [counters, providers] = await Promise.all([ledger(env).readCounters(), providerStatuses(env, routes)]);
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
    return new Response(prometheusText(counters, providers), { headers });
  });
}
