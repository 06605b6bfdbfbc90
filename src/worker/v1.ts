import { discardBody } from './body.ts';
import { loadCatalog } from './catalog/cache.ts';
import { listModels } from './catalog/models.ts';
import type { Routes } from './catalog/routes.ts';
import { allowOrigin, preflight } from './cors.ts';
import { presentedToken } from './credentials.ts';
import { ENDPOINTS, type Endpoint, extraEndpoint } from './endpoints.ts';
import type { Scope } from './env.ts';
import { asGatewayError, errorResponse, GatewayError, notConfigured } from './errors.ts';
import { Exchange } from './exchange.ts';
import { authenticate, authenticateNow } from './keys/authenticate.ts';
import { newRequestId } from './ledger/request-id.ts';
import { storedCall } from './passthrough/stored.ts';
import { type Call, serveExchange } from './phases.ts';

function findCall(method: string, path: string, query: string, routes: Routes): Call {
  const endpoint: Endpoint | undefined =
    ENDPOINTS.get(path) ?? (routes.extraPaths.has(path) ? extraEndpoint(path) : undefined);
  if (endpoint && method === 'POST') return { endpoint, query };
  if (endpoint)
    throw new GatewayError('method_not_allowed', `Use POST for /v1/${path}.`, { headers: { allow: 'POST' } });
  const stored = storedCall(method, path);
  if (stored) return { ...stored, query };
  const hint = path.startsWith('v1/') ? ' The base URL has /v1 once too often.' : '';
  throw new GatewayError('not_found', `This gateway does not serve ${method} /v1/${path.slice(0, 100)}.${hint}`);
}

async function answer(scope: Scope, request: Request, target: string): Promise<Response> {
  const id = newRequestId();
  const { method, headers } = request;
  const queryAt = target.indexOf('?');
  const query = queryAt < 0 ? '' : target.slice(queryAt);
  // A base URL is often typed with a slash at its end, and a path too.
  const path = target.slice(0, target.length - query.length).replace(/^\/|\/$/g, '');
  let routes: Routes | undefined;
  let response: Response;
  try {
    if (!scope.env.IOP_ADMIN_TOKEN) throw notConfigured();
    routes = await loadCatalog(scope.env, scope.ctx);
    if (method === 'OPTIONS') {
      response = preflight(headers);
    } else if (method === 'GET' && (path === 'models' || path.startsWith('models/'))) {
      response = await listModels(scope, headers, await authenticateNow(scope, headers), routes, path.slice(7));
    } else {
      const caller = await authenticate(scope, headers);
      const call = findCall(method, path, query, routes);
      const exchange = new Exchange(scope, request, call.endpoint, caller, id);
      exchange.notes.secrets.push(presentedToken(headers) ?? '');
      return allowOrigin(await serveExchange(exchange, call, routes), headers, routes);
    }
  } catch (error) {
    await discardBody(request);
    const speaksAnthropic = ENDPOINTS.get(path)?.errors === 'anthropic' || headers.has('anthropic-version');
    response = errorResponse(asGatewayError(error), speaksAnthropic ? 'anthropic' : 'openai');
  }
  response.headers.set('x-iop-request-id', id);
  response.headers.set('x-request-id', id);
  return routes ? allowOrigin(response, headers, routes) : response;
}

/** Serves everything under /v1. `target` is the rest of the URL, query included. */
export function serveV1(scope: Scope, request: Request, target: string): Promise<Response> {
  const response = answer(scope, request, target);
  // Without this, a caller who leaves would take the request down before its record is settled.
  scope.ctx.waitUntil(response);
  return response;
}
