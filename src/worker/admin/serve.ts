import type { Context, Hono } from 'hono';
import type * as z from 'zod';
import { ADMIN_PREFIX, type AdminCall, type AdminRoutes, adminRoutes } from '../../protocol/admin/index.ts';
import type { AdminRoute, PathParams } from '../../protocol/admin/route.ts';
import { validate } from '../../protocol/validate.ts';
import { MIB } from '../bytes.ts';
import type { Env, Scope } from '../env.ts';
import { GatewayError } from '../errors.ts';
import { readBody } from '../http/body.ts';
import { JsonDocument } from '../json/document.ts';
import { type Role, requireRole } from './auth.ts';

const MAX_ADMIN_BODY_BYTES = 4 * MIB;

export type AdminApp = Hono<{ Bindings: Env }>;

export interface AdminRequest<Call extends AdminCall, Route = AdminRoutes[Call]> extends Scope {
  request: Request;
  role: Role;
  params: Record<PathParams<AdminRoutes[Call]['path']>, string>;
  query: Route extends { query: infer Query } ? z.output<Query> : undefined;
  body: Route extends { body: infer Body } ? z.output<Body> : undefined;
}

/** A handler may return a Response of its own, to pass on JSON that is already text. */
type Reply<Call extends AdminCall> =
  Response | (AdminRoutes[Call] extends { response: infer Schema } ? z.output<Schema> : never);

function checked(schema: z.ZodType, input: unknown): unknown {
  const result = validate(schema, input);
  if (!result.ok) throw new GatewayError('invalid_request', result.problems.slice(0, 50).join('\n'));
  return result.value;
}

async function jsonBody(request: Request): Promise<unknown> {
  const bytes = await readBody(request, MAX_ADMIN_BODY_BYTES);
  return bytes.length ? new JsonDocument(bytes).value(JsonDocument.ROOT) : {};
}

/** Serves one call of the admin API: checks the token, validates the input, and renders the result. */
export function serve<Call extends AdminCall>(
  app: AdminApp,
  call: Call,
  handler: (request: AdminRequest<Call>) => Reply<Call> | Promise<Reply<Call>>,
): void {
  const route: AdminRoute = adminRoutes[call];
  app.on(route.method, ADMIN_PREFIX + route.path, async (c: Context<{ Bindings: Env }>) => {
    const request = c.req.raw;
    const role = requireRole(c.env, request.headers, route.method === 'GET' && !route.sensitive ? 'read' : 'admin');
    const input = {
      env: c.env,
      ctx: c.executionCtx,
      request,
      role,
      params: c.req.param(),
      query: route.query && checked(route.query, c.req.query()),
      body: route.body && checked(route.body, await jsonBody(request)),
    };
    const reply = await handler(input as unknown as AdminRequest<Call>);
    return reply instanceof Response ? reply : Response.json(reply);
  });
}
