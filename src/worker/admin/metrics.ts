import { prometheusText } from '../ledger/prometheus.ts';
import { ledger } from '../ledger/stub.ts';
import { providerStatuses } from '../providers/status.ts';
import { requireRole } from './auth.ts';
import type { AdminApp } from './serve.ts';

export function serveMetrics(app: AdminApp): void {
  app.get('/metrics', async ({ env, req }) => {
    requireRole(env, req.raw.headers, 'read');
    const [counters, providers] = await Promise.all([ledger(env).readCounters(), providerStatuses(env)]);
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
    return new Response(prometheusText(counters, providers), { headers });
  });
}
