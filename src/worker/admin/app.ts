import { Hono } from 'hono';
import { asGatewayError, errorResponse, GatewayError } from '../errors.ts';
import { newRequestId } from '../ledger/request-id.ts';
import { serveCapture } from './capture.ts';
import { serveCatalog } from './catalog.ts';
import { serveConsole } from './console.ts';
import { serveKeys } from './keys.ts';
import { serveLedger } from './ledger.ts';
import { serveMetrics } from './metrics.ts';
import { serveProviders } from './providers.ts';
import { serveRunnerSockets } from './runner-sockets.ts';
import { serveRunners } from './runners.ts';
import type { AdminApp } from './serve.ts';

/** Everything outside /v1. */
export const app: AdminApp = new Hono();

app.use(async (c, next) => {
  await next();
  if (c.res.webSocket) return;
  const id = newRequestId();
  c.header('x-iop-request-id', id);
  c.header('x-request-id', id);
  // Replies here hold keys and records.
  if (!c.res.headers.has('cache-control')) c.header('cache-control', 'no-store');
});

serveCapture(app);
serveCatalog(app);
serveConsole(app);
serveKeys(app);
serveLedger(app);
serveMetrics(app);
serveProviders(app);
serveRunners(app);
serveRunnerSockets(app);

app.notFound((c) => {
  const message = `There is no ${c.req.method} ${c.req.path} here. The OpenAI base URL ends in /v1.`;
  return errorResponse(new GatewayError('not_found', message));
});
app.onError((error) => errorResponse(asGatewayError(error)));
