import { deliverTickets } from './capacity/tickets.ts';
import type { Env } from './env.ts';
import { errorResponse, notConfigured } from './errors.ts';
import { serveV1 } from './http/v1.ts';
import { retryLedgerWrites } from './ledger/retries.ts';

export { CaptureStore } from './objects/capture/store.ts';
export { CatalogStore } from './objects/catalog-store.ts';
export { ProviderGate } from './objects/gate/gate.ts';
export { Ledger } from './objects/ledger/ledger.ts';
export { RunnerPool } from './objects/runner-pool/pool.ts';
export { RunnerRegistry } from './objects/runner-registry.ts';

export default {
  fetch(request: Request, env: Env, ctx: ExecutionContext): Response | Promise<Response> {
    const { url } = request;
    const target = url.slice(url.indexOf('/', 'https://'.length));
    if (target.startsWith('/v1/')) return serveV1({ env, ctx }, request, target.slice('/v1/'.length));
    if (target === '/healthz') return Response.json({ ok: true });
    if (!env.IOP_ADMIN_TOKEN) return errorResponse(notConfigured());
    // Loaded on first use, which keeps the router and the schemas out of the start-up of every isolate.
    return import('./admin/app.ts').then(({ app }) => app.fetch(request, env, ctx));
  },

  queue(batch: MessageBatch, env: Env): Promise<void> {
    return batch.queue.endsWith('-runs') ? deliverTickets(batch, env) : retryLedgerWrites(batch, env);
  },
} satisfies ExportedHandler<Env>;
